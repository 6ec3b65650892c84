// Who uses a pool's slots, and which of them stands out.

/** @param {number} share */
function formatShare(share) {
  return `${Math.round(share * 100)}%`;
}

/**
 * @param {Group} group
 * @param {boolean} isSuspect
 * @param {"shed_ratio" | "error_ratio"} lost
 */
function groupLine(group, isSuspect, lost) {
  const millis = (/** @type {number | null} */ it) => (it === null ? "–" : formatMillis(it));
  const name = element("th", "", group.name);
  name.title = printable(group.name);
  const cells = [
    formatShare(group.share),
    millis(group.latency_ms),
    millis(group.calm_latency_ms),
    formatShare(group[lost]),
  ];
  return element("tr", isSuspect ? "bad" : "", name, ...cells.map((it) => element("td", "", it)));
}

/**
 * @param {Pool} pool
 * @param {Suspect["kind"]} kind
 * @param {Group[]} groups
 */
function groupTable({ suspects }, kind, groups) {
  // A request that is shed has no host.
  const lost = kind === "host" ? "error_ratio" : "shed_ratio";
  const headings = [`${kind}s`, "slot time", "now", "calm", kind === "host" ? "failed" : "shed"];
  const lines = groups.map((group) => {
    const isSuspect = suspects.some((it) => it.kind === kind && it.name === group.name);
    return groupLine(group, isSuspect, lost);
  });
  const head = element("tr", "", ...headings.map((heading) => element("th", "", heading)));
  return element("table", "", element("thead", "", head), element("tbody", "", ...lines));
}

/** @param {Pool} pool */
function breakdownTables(pool) {
  if (pool.endpoints.length === 0) return null;
  return element(
    "div",
    "breakdown",
    groupTable(pool, "endpoint", pool.endpoints),
    groupTable(pool, "caller", pool.callers),
    groupTable(pool, "host", pool.hosts),
  );
}

/** @param {Pool[]} pools */
function showSuspects(pools) {
  const lines = pools.flatMap((pool) =>
    pool.suspects.map(({ kind, name, detail }) =>
      element(
        "p",
        "suspect",
        `In ${pool.name}, ${kind} `,
        element("b", "suspect-name", name),
        ` ${detail}.`,
      ),
    ),
  );
  fill(byId("suspects"), lines);
}
