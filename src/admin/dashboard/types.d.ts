// The admin API's documents, for the type checker. The scripts share one scope in the page.

interface Order {
  state: string;
  limit?: number;
  who: string;
  reason: string;
  expires: string | null;
}

interface UnusedOrder extends Order {
  switch: string;
}

interface Condition {
  state: "live" | "killed" | "off" | "on" | "recovering";
  percent: number;
  cause: "operator" | "policy" | "trigger" | null;
  pools: string[];
  when: string | null;
}

interface Rule extends Condition {
  name: string;
  mode: "enforce" | "observe";
}

interface Feature extends Rule {
  kill: "hard" | "soft";
  group: string | null;
  owner: string | null;
  effect: string | null;
  order: Order | null;
}

interface Pool {
  name: string;
  mode: "enforce" | "observe";
  state: string;
  reason: string;
  order: Order | null;
  algorithm: string;
  limit: number | null;
  in_flight: number;
  queue_depth: number;
  latency_p95_ms: number;
  latency_p99_ms: number;
  shed_ratio: number;
  error_ratio: number;
  brownout: Condition;
  outcomes: Record<string, number>;
  suspects: Suspect[];
  endpoints: Group[];
  callers: Group[];
  hosts: Group[];
}

interface Suspect {
  kind: "endpoint" | "caller" | "host";
  name: string;
  detail: string;
}

interface Group {
  name: string;
  share: number;
  latency_ms: number | null;
  calm_latency_ms: number | null;
  shed_ratio: number;
  error_ratio: number;
}

interface OutsideSignal {
  name: string;
  source: string;
  value: number | null;
  stale: boolean;
  problem: string | null;
}

interface Status {
  name: string | null;
  mode: "enforce" | "observe";
  note: string | null;
  scope: "proxy" | "fleet";
  time: string;
  counting_since: string | null;
  token: { name: string; role: "viewer" | "operator" };
  pools: Pool[];
  features: Feature[];
  brownout: { state: string; order: Order | null };
  shed: { class: string; order: Order | null; rules: Rule[] };
  unused_orders: UnusedOrder[];
  signals: OutsideSignal[];
  throttled: { caller: string; rule: string; count: number }[];
  etcd?: { problem: string | null };
  proxies?: { name: string; revision: number; self: boolean }[];
  proxy_count?: number | null;
}

interface AuditEntry {
  time: string;
  who: string;
  switch: string;
  pool: string | null;
  before: string;
  after: string;
  reason: string;
}

/** A class of the style sheet that gives a colour. */
type Tone = "main" | "good" | "warn" | "bad" | "other" | "quiet";

/** One look at a pool. `rates` are outcomes a second since the look before. */
interface Moment {
  time: number;
  pool: Pool;
  rates: Record<string, number>;
}

interface Series {
  label: string;
  tone: Tone;
  read: (moment: Moment) => number;
}

interface Plot {
  title: string;
  stacked?: boolean;
  format: (value: number) => string;
  series: Series[];
}

/** A line of the list of switches. One with no `control` cannot be changed by hand. */
interface SwitchRow {
  title: string;
  kind: string;
  effect: string | null;
  details: (string | null)[];
  state: [string, Tone];
  control?: Control;
}

interface Control {
  path: string;
  field: "state" | "class";
  position: string;
  /** A pool's present limit, from which a pinned one starts. */
  limit?: number | null;
  choices: Record<string, string>;
}
