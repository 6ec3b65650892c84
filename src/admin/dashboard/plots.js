// Small plots of a pool's recent past.

/** The plots widen from the first span to the second as the page gathers history. */
const SHORTEST_SPAN_MS = 30_000;
const LONGEST_SPAN_MS = 300_000;
/** The share of a plot's height that is above the time axis's labels. */
const FLOOR = "86%";

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...(Node | string)} children
 */
function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/**
 * A round number a little above `value`, which leaves room for the axis's label.
 * @param {number} value
 */
function ceilingOver(value) {
  const least = Math.max(value * 1.2, 1);
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * ([1, 2, 3, 5].find((step) => step * unit >= least) ?? 10);
}

/**
 * Each series' height at each moment. In a stack, it stands on the series before it.
 * @param {Plot} plot
 * @param {Moment[]} moments
 */
function heightsOf(plot, moments) {
  return plot.series.map((series, index) => {
    const parts = plot.stacked ? plot.series.slice(0, index + 1) : [series];
    return moments.map((moment) => parts.reduce((sum, part) => sum + part.read(moment), 0));
  });
}

/**
 * @param {Plot} plot
 * @param {Moment[]} moments
 * @param {Moment} latest
 */
function drawChart(plot, moments, latest) {
  const ages = moments.map((moment) => latest.time - moment.time);
  const span = Math.max(SHORTEST_SPAN_MS, ...ages);
  const heights = heightsOf(plot, moments);
  const top = ceilingOver(Math.max(0, ...heights.flat()));
  const pointsOf = (/** @type {number} */ index) =>
    ages.map((age, at) => `${1 - age / span},${1 - (heights[index]?.[at] ?? 0) / top}`);
  const marks = plot.series.map(({ tone }, index) => {
    const base = plot.stacked ? pointsOf(index - 1).reverse() : [];
    const points = [...pointsOf(index), ...base].join(" ");
    return shape(plot.stacked ? "polygon" : "polyline", { class: tone, points });
  });
  const grid = ["0", "0.5", "1"].map((y) => shape("line", { x2: "1", y1: y, y2: y }));
  const area = { viewBox: "0 0 1 1", preserveAspectRatio: "none" };
  return shape(
    "svg",
    { role: "img", "aria-label": `${plot.title} over time` },
    shape("svg", { ...area, height: FLOOR }, ...grid, ...marks),
    shape("text", { y: "13" }, plot.format(top)),
    shape("text", { y: "100%" }, `${Math.round(span / 1000)} s ago`),
    shape("text", { x: "100%", y: "100%", "text-anchor": "end" }, "now"),
  );
}

/**
 * @param {Plot} plot
 * @param {Moment[]} moments
 * @param {Moment} latest
 */
function drawPlot(plot, moments, latest) {
  const keys = plot.series.map(({ label, tone, read }) =>
    element("span", `key ${tone}`, `${label} `, element("b", "", plot.format(read(latest)))),
  );
  const caption = element(
    "figcaption",
    "",
    element("b", "", plot.title),
    element("p", "", ...keys),
  );
  return element("figure", "", caption, drawChart(plot, moments, latest));
}
