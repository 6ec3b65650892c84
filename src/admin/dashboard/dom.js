// Builds the page from nodes and never from markup, so names and reasons stay text.

/**
 * Spells out controls and invisible characters, such as U+202E, which reverses what follows it.
 * @param {string} text
 */
function printable(text) {
  const spell = (/** @type {string} */ it) => `\\u{${it.codePointAt(0)?.toString(16)}}`;
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spell);
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string | null)} children
 */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  for (const child of children) {
    if (child !== null) node.append(typeof child === "string" ? printable(child) : child);
  }
  return node;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * Shows a text, or hides its element if there is none.
 * @param {string} id
 * @param {string | null} text
 */
function say(id, text) {
  const node = byId(id);
  node.hidden = !text;
  const shown = printable(text ?? "");
  if (node.textContent !== shown) node.textContent = shown;
}

/**
 * Replaces only the children that changed, so that selections and the scroll position survive.
 * @param {Element} parent
 * @param {HTMLElement[]} children
 */
function fill(parent, children) {
  const focused = document.activeElement?.id;
  const old = [...parent.children];
  children.forEach((child, index) => {
    const before = old[index];
    if (!before) parent.append(child);
    else if (!before.isEqualNode(child)) before.replaceWith(child);
  });
  for (const extra of old.slice(children.length)) extra.remove();
  if (focused && document.activeElement?.id !== focused) byId(focused)?.focus();
}

/**
 * @param {string} text
 * @param {Tone} tone
 */
function badge(text, tone) {
  return element("span", `badge ${tone}`, text);
}

/** @param {(string | null)[]} parts */
function quietLine(parts) {
  return element("p", "quiet", parts.filter(Boolean).join(" · "));
}

const NUMBERS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
function formatNumber(value) {
  return value >= 10 ? Math.round(value).toLocaleString("en") : NUMBERS.format(value);
}

/** @param {number} millis */
function formatMillis(millis) {
  return millis >= 1000 ? `${formatNumber(millis / 1000)} s` : `${formatNumber(millis)} ms`;
}

/**
 * In the viewer's zone, with the date unless it is today's.
 * @param {string} timestamp
 */
function formatTime(timestamp) {
  const time = new Date(timestamp);
  const clock = time.toLocaleTimeString("en-GB");
  if (time.toDateString() === new Date().toDateString()) return clock;
  return `${time.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock}`;
}

/**
 * @param {Condition} condition
 * @returns {[string, Tone]}
 */
function stateOf({ state, percent }) {
  if (state === "recovering") return [`recovering ${100 - percent}%`, "main"];
  return [state, state === "killed" ? "bad" : state === "on" ? "warn" : "good"];
}
