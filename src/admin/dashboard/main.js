// Signing in, and asking the proxy once a second.

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;

/** Never stored: the service's own pages share this origin, and could read it back. */
let token = "";
let nextPoll = 0;
/**
 * When the answering proxy began to count, which tells one proxy from another.
 * @type {string | null}
 */
let countingSince = null;

/**
 * Reads from the admin API or, given fields, writes.
 * @param {string} path
 * @param {Record<string, string>} [fields]
 */
async function call(path, fields) {
  const url = new URL(location.origin);
  const escaped = path.split("/").map(encodeURIComponent).join("/");
  url.pathname = `${location.pathname.replace(/\/+$/, "")}/${escaped}`;
  url.search = new URLSearchParams(fields).toString();
  const response = await fetch(url, {
    method: fields ? "PUT" : "GET",
    headers: { "x-spillway-token": token },
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (response.status === 401) signOut();
  throw new Error(`Refused: ${answer?.detail ?? `status ${response.status}`}.`);
}

/**
 * The worst that is going on, in a few words.
 * @param {Status} status
 * @returns {[string, Tone]}
 */
function summarise({ mode, pools, features, shed }) {
  if (mode === "observe") return ["Observing only", "quiet"];
  const enforced = (/** @type {Pool | Rule} */ it) => it.mode === "enforce";
  const switches = [
    ...pools.filter(enforced).map((pool) => pool.brownout),
    ...[...features, ...shed.rules].filter(enforced),
  ];
  if (pools.some((pool) => enforced(pool) && pool.shed_ratio >= 0.01)) return ["Overloaded", "bad"];
  if (switches.some((it) => it.state === "recovering")) return ["Recovering", "main"];
  if (shed.order || switches.some((it) => it.percent > 0)) return ["Degraded", "warn"];
  if (pools.some((pool) => pool.suspects.length > 0)) return ["Needs a look", "warn"];
  if (pools.some((pool) => ["full", "draining"].includes(pool.state))) return ["Full", "warn"];
  if (pools.some((pool) => pool.order)) return ["Overruled", "warn"];
  return ["Healthy", "good"];
}

/**
 * @param {Status} status
 * @param {AuditEntry[]} entries
 */
function show(status, entries) {
  const moved = countingSince !== null && status.counting_since !== countingSince;
  if (moved) pastByPool.clear();
  countingSince = status.counting_since;
  const summary = summarise(status);
  document.title = `${summary[0]} · ${status.name ?? "Spillway"}`;
  fill(byId("summary"), [badge(...summary)]);
  say("name", status.name);
  say("who", `${status.token.name}, ${status.token.role}`);
  say("note", status.note);
  say(
    "trouble",
    moved ? "Another proxy answered, or this one restarted: the plots begin again." : null,
  );
  showPools(status);
  showSwitches(status);
  showLists(status, entries);
  showSession();
}

function showSession() {
  byId("sign-in").hidden = token !== "";
  byId("session").hidden = token === "";
  byId("board").hidden = token === "";
  byId("board").classList.remove("stale");
}

async function refresh() {
  try {
    const [status, audit] = await Promise.all([call("status"), call("audit")]);
    if (token) show(status, audit.entries);
  } catch (error) {
    const { name, message } = /** @type {Error} */ (error);
    say("trouble", name === "Error" ? message : "The proxy does not answer. Trying again.");
    byId("board").classList.add("stale");
  }
  clearTimeout(nextPoll);
  if (token) nextPoll = setTimeout(refresh, POLL_MS);
}

/** @param {Event} event */
function signIn(event) {
  event.preventDefault();
  token = inputById("token").value.trim();
  inputById("token").value = "";
  return refresh();
}

function signOut() {
  token = "";
  clearTimeout(nextPoll);
  changeDialog().close();
  pastByPool.clear();
  for (const id of [
    "summary",
    "name",
    "suspects",
    "pools",
    "switches",
    "proxies",
    "signals",
    "callers",
    "audit",
  ]) {
    byId(id).replaceChildren();
  }
  document.title = "Spillway";
  showSession();
  byId("token").focus();
}

byId("sign-in").addEventListener("submit", signIn);
byId("sign-out").addEventListener("click", signOut);
byId("change-form").addEventListener("submit", applyChange);
byId("choices").addEventListener("change", showLimitField);
byId("cancel").addEventListener("click", () => changeDialog().close());
byId("token").focus();
