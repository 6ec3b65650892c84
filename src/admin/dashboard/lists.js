// Signals, callers, proxies and the audit trail.

/**
 * @param {string} title
 * @param {(string | null)[]} details
 * @param {...(Node | null)} figures
 */
function listItem(title, details, ...figures) {
  const text = element("div", "", element("b", "", title), quietLine(details));
  return element("li", "", text, ...figures);
}

/** @param {OutsideSignal} signal */
function signalItem({ name, source, value, stale, problem }) {
  const figure = value === null ? null : element("b", stale ? "quiet" : "", formatNumber(value));
  const health = stale ? badge(value === null ? "no value" : "stale", "warn") : null;
  return listItem(name, [source, problem], figure, health);
}

/** @param {AuditEntry} entry */
function auditItem(entry) {
  const text = element(
    "div",
    "",
    element("b", "", entry.switch),
    ` ${entry.before} → ${entry.after}`,
    quietLine([entry.who, entry.pool && `in ${entry.pool}`, entry.reason]),
  );
  return element("li", "", element("time", "", formatTime(entry.time)), text);
}

/**
 * @param {Status} status
 * @param {AuditEntry[]} entries
 */
function showLists(status, entries) {
  const callers = status.throttled.map(({ caller, rule, count }) =>
    listItem(caller, [`rate limit ${rule}`], element("b", "", formatNumber(count))),
  );
  const proxies = (status.proxies ?? []).map(({ name, revision }) => {
    const behind = revision < (status.revision ?? 0);
    const state = behind ? badge("behind", "warn") : badge("up to date", "good");
    return listItem(name, [`revision ${revision}`], state);
  });
  fill(byId("signals"), status.signals.map(signalItem));
  fill(byId("callers"), callers);
  fill(byId("proxies"), proxies);
  fill(byId("audit"), entries.toReversed().map(auditItem));
  byId("fleet").hidden = !status.proxies;
}
