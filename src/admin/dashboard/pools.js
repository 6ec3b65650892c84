// One card for each pool.

/** @type {[string, Tone][]} */
const OUTCOMES = [
  ["served", "good"],
  ["browned_out", "warn"],
  ["killed", "other"],
  ["throttled", "main"],
  ["shed", "bad"],
  ["would_brown_out", "warn"],
  ["would_kill", "other"],
  ["would_throttle", "main"],
  ["would_queue", "quiet"],
  ["would_shed", "bad"],
];

/** @type {Record<string, Tone>} */
const STATE_TONES = { open: "good", testing: "main", full: "bad", draining: "bad" };

/** @type {Map<string, Moment[]>} */
const pastByPool = new Map();

/**
 * Adds a look at the pool to its history, and returns it.
 * @param {Pool} pool
 * @param {number} time
 * @returns {Moment}
 */
function remember(pool, time) {
  const past = (pastByPool.get(pool.name) ?? []).filter((old) => time - old.time < LONGEST_SPAN_MS);
  // A count over less than a second or so is too jumpy to read.
  const before = past.findLast((old) => time - old.time >= 900);
  /** @type {Record<string, number>} */
  const rates = {};
  for (const [outcome, total] of Object.entries(pool.outcomes)) {
    const rise = Math.max(0, total - (before?.pool.outcomes[outcome] ?? 0));
    rates[outcome] = before ? (rise * 1000) / (time - before.time) : 0;
  }
  const moment = { time, pool, rates };
  pastByPool.set(pool.name, [...past, moment]);
  return moment;
}

/**
 * @param {Pool} pool
 * @returns {Plot[]}
 */
function plotsOf(pool) {
  /** @type {Series[]} */
  const limit = [{ label: "limit", tone: "quiet", read: (it) => it.pool.limit ?? 0 }];
  const seen = OUTCOMES.filter(([outcome]) => outcome === "served" || pool.outcomes[outcome]);
  return [
    {
      title: "Latency",
      format: formatMillis,
      series: [
        { label: "p95", tone: "main", read: (it) => it.pool.latency_p95_ms },
        { label: "p99", tone: "other", read: (it) => it.pool.latency_p99_ms },
      ],
    },
    {
      title: "In flight",
      format: formatNumber,
      series: [
        { label: "now", tone: "main", read: (it) => it.pool.in_flight },
        ...(pool.limit === null ? [] : limit),
      ],
    },
    {
      title: "Queue depth",
      format: formatNumber,
      series: [{ label: "waiting", tone: "main", read: (it) => it.pool.queue_depth }],
    },
    {
      title: "Outcomes a second",
      stacked: true,
      format: formatNumber,
      series: seen.map(([outcome, tone]) => ({
        label: outcome === "served" ? "served in full" : outcome.replaceAll("_", " "),
        tone,
        read: (it) => it.rates[outcome] ?? 0,
      })),
    },
  ];
}

/**
 * @param {Pool} pool
 * @returns {SwitchRow}
 */
function poolRow(pool) {
  return {
    title: pool.name,
    kind: "pool",
    effect: "Overrules the pool’s limit. Rate limits and switches still apply.",
    details: [],
    state: [pool.state, STATE_TONES[pool.state] ?? "warn"],
    control: {
      path: `pools/${pool.name}`,
      field: "state",
      position: pool.order?.state ?? "auto",
      limit: pool.limit,
      choices: {
        bypass: "no limit and no queue",
        pinned: "a limit of your choice",
        auto: "the policy decides",
      },
    },
  };
}

/**
 * @param {Moment} latest
 * @param {Status} status
 */
function poolCard(latest, status) {
  const { pool } = latest;
  const [brownout, tone] = stateOf(pool.brownout);
  const row = poolRow(pool);
  const header = element(
    "header",
    "",
    element("h2", "", pool.name),
    badge(...row.state),
    pool.mode === "observe" ? badge("observe", "quiet") : null,
    pool.brownout.state === "off" ? null : badge(`brownout ${brownout}`, tone),
    quietLine([
      pool.limit === null ? "no limit" : `${pool.order?.state ?? pool.algorithm} limit`,
      `${formatNumber(pool.shed_ratio * 100)}% shed`,
      `${formatNumber(pool.error_ratio * 100)}% errors`,
    ]),
    changeButton(row, status),
  );
  const reason = element(
    "p",
    "reason",
    `${pool.reason.charAt(0).toUpperCase()}${pool.reason.slice(1)}. `,
    describeOrder(pool.order),
  );
  const past = pastByPool.get(pool.name) ?? [];
  const plots = plotsOf(pool).map((plot) => drawPlot(plot, past, latest));
  const parts = [header, reason, element("div", "plots", ...plots), breakdownTables(pool)];
  return element("article", "card", ...parts);
}

/** @param {Status} status */
function showPools(status) {
  const time = Date.parse(status.time);
  // Those in trouble come first. A test is brief and common, and moves no card.
  const rank = (/** @type {Pool} */ pool) =>
    Number(pool.suspects.length === 0) + Number(["open", "testing"].includes(pool.state));
  const pools = status.pools.toSorted((one, other) => rank(one) - rank(other));
  const cards = pools.map((pool) => poolCard(remember(pool, time), status));
  showSuspects(pools);
  const none = element("p", "card quiet", "A pool appears here with its first request.");
  fill(byId("pools"), cards.length > 0 ? cards : [none]);
}
