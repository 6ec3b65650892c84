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
  const pool = entry.switch.startsWith("pools/") ? null : entry.pool;
  const text = element(
    "div",
    "",
    element("b", "", entry.switch),
    ` ${entry.before} → ${entry.after}`,
    quietLine([entry.who, pool && `in ${pool}`, entry.reason]),
  );
  return element("li", "", element("time", "", formatTime(entry.time)), text);
}

/**
 * Those that are behind come first, since a fleet can have a thousand proxies.
 * @param {Status} status
 */
function showFleet({ etcd, proxies = [], proxy_count }) {
  const newest = Math.max(...proxies.map((proxy) => proxy.revision));
  const current = proxies.filter((proxy) => proxy.revision === newest).length;
  const items = proxies
    .toSorted((one, other) => one.revision - other.revision || one.name.localeCompare(other.name))
    .map(({ name, revision, self }) => {
      const state = revision < newest ? badge("behind", "warn") : badge("up to date", "good");
      const details = [`revision ${revision}`, self ? "this proxy" : null];
      return listItem(name, details, proxy_count ? state : null);
    });
  fill(byId("proxies"), items);
  say("proxy-count", proxy_count ? `${current} of ${proxy_count} up to date` : null);
  say("etcd-problem", etcd?.problem ? `Switches may be out of date: ${etcd.problem}.` : null);
  byId("fleet").hidden = !etcd;
}

/**
 * @param {Status} status
 * @param {AuditEntry[]} entries
 */
function showLists(status, entries) {
  const callers = status.throttled.map(({ caller, rule, count }) =>
    listItem(caller, [`rate limit ${rule}`], element("b", "", formatNumber(count))),
  );
  fill(byId("signals"), status.signals.map(signalItem));
  fill(byId("callers"), callers);
  fill(byId("audit"), entries.toReversed().map(auditItem));
  showFleet(status);
}
