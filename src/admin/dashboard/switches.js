// The list of switches, and the dialog that changes one.

const SCOPES = {
  proxy: "A change holds for this proxy only, until it restarts.",
  fleet: "A change holds for the whole fleet, and is stored in etcd.",
};

const FEATURE_CHOICES = {
  killed: "off, whatever the load",
  live: "on, whatever the load",
  auto: "the policy decides",
};

/**
 * The switch that the dialog is open for.
 * @type {Control | null}
 */
let changing = null;

/** @param {Order | null} order */
function describeOrder(order) {
  const until = order?.expires ? ` until ${formatTime(order.expires)}` : "";
  const limit = order?.limit ? ` at ${order.limit}` : "";
  return order && `Set to ${order.state}${limit} by ${order.who}${until}: “${order.reason}”`;
}

/** @param {Rule} rule */
function describeTrigger({ when, cause, pools, mode }) {
  return [
    mode === "observe" ? "Only observed" : null,
    cause === "policy" ? "Disabled in the policy" : null,
    when && `When ${when}`,
    pools.length > 0 ? `now in ${pools.join(", ")}` : null,
  ];
}

/**
 * @param {Status} status
 * @returns {SwitchRow}
 */
function brownoutRow({ brownout, pools }) {
  const active = pools.filter((pool) => pool.brownout.state !== "off");
  const deepest = active.toSorted((a, b) => b.brownout.percent - a.brownout.percent)[0];
  /** @type {[string, Tone]} */
  const resting = brownout.state === "forced" ? ["on", "warn"] : ["off", "good"];
  return {
    title: "Brownout",
    kind: "all pools",
    effect: "The service does less for each request",
    details: [describeOrder(brownout.order)],
    state: deepest ? stateOf(deepest.brownout) : resting,
    control: {
      path: "brownout",
      field: "state",
      position: brownout.state,
      choices: {
        forced: "mark every request",
        suppressed: "mark none",
        auto: "the policy decides",
      },
    },
  };
}

/**
 * @param {Status} status
 * @returns {SwitchRow}
 */
function shedRow({ shed }) {
  return {
    title: "Shed by class",
    kind: "all pools",
    effect: "Refuses a class and those below it",
    details: [describeOrder(shed.order)],
    state: [shed.class, shed.order ? "bad" : "good"],
    control: {
      path: "shed",
      field: "class",
      position: shed.class,
      choices: {
        background: "refuse background requests",
        degraded: "refuse degraded and background",
        none: "refuse no class",
      },
    },
  };
}

/**
 * @param {string} path
 * @param {Feature[]} features
 * @returns {Control}
 */
function featureControl(path, features) {
  const position = features[0]?.order?.state ?? "auto";
  return { path, field: "state", position, choices: FEATURE_CHOICES };
}

/**
 * @param {Feature} feature
 * @returns {SwitchRow}
 */
function featureRow(feature) {
  return {
    title: feature.name,
    kind: [`${feature.kill} kill`, feature.owner].filter(Boolean).join(" · "),
    effect: feature.effect,
    details: feature.order ? [describeOrder(feature.order)] : describeTrigger(feature),
    state: stateOf(feature),
    control: featureControl(`features/${feature.name}`, [feature]),
  };
}

/**
 * @param {string} group
 * @param {Feature[]} features
 * @returns {SwitchRow}
 */
function groupRow(group, features) {
  const members = features.filter((feature) => feature.group === group);
  const live = members.filter((feature) => feature.state === "live").length;
  return {
    title: group,
    kind: "group",
    effect: members.map((feature) => feature.name).join(", "),
    details: [],
    state: [`${live} of ${members.length} live`, live === members.length ? "good" : "bad"],
    control: featureControl(`groups/${group}`, members),
  };
}

/**
 * @param {UnusedOrder} order
 * @returns {SwitchRow}
 */
function unusedRow(order) {
  return {
    title: order.switch,
    kind: "unused order",
    effect: "Nothing here has this name now. The order applies once something does.",
    details: [describeOrder(order)],
    state: [order.state, "quiet"],
    control: {
      path: order.switch,
      field: "state",
      position: order.state,
      choices: { auto: "clear the order" },
    },
  };
}

/**
 * @param {Rule} rule
 * @returns {SwitchRow}
 */
function ruleRow(rule) {
  const details = describeTrigger(rule);
  return { title: rule.name, kind: "shed rule", effect: null, details, state: stateOf(rule) };
}

/**
 * @param {SwitchRow} row
 * @param {Status} status
 */
function switchItem(row, status) {
  const text = element(
    "div",
    "",
    element("b", "", row.title),
    element("small", "", ` ${row.kind}`),
    element("p", "", row.effect),
    quietLine(row.details),
  );
  return element("li", "", text, badge(...row.state), changeButton(row, status));
}

/**
 * @param {SwitchRow} row
 * @param {Status} status
 */
function changeButton(row, status) {
  const { control } = row;
  if (!control || status.token.role !== "operator") return null;
  const button = element("button", "", "Change");
  button.id = `change/${control.path}`;
  button.ariaLabel = `Change ${row.title}`;
  button.addEventListener("click", () => openChange(row, control));
  return button;
}

/** @param {Status} status */
function showSwitches(status) {
  const { features } = status;
  const groups = new Set(features.flatMap((feature) => feature.group ?? []));
  const rows = [
    brownoutRow(status),
    ...features.map(featureRow),
    ...[...groups].map((group) => groupRow(group, features)),
    shedRow(status),
    ...status.shed.rules.map(ruleRow),
    ...status.unused_orders.map(unusedRow),
  ];
  const items = rows.map((row) => switchItem(row, status));
  fill(byId("switches"), items);
  say("scope", SCOPES[status.scope]);
  say("change-scope", SCOPES[status.scope]);
}

function changeDialog() {
  return /** @type {HTMLDialogElement} */ (byId("change"));
}

/**
 * @param {SwitchRow} row
 * @param {Control} control
 */
function openChange(row, control) {
  changing = control;
  // The likely wish is to turn a resting switch on, or to undo an order.
  const positions = Object.keys(control.choices);
  const likely = control.position === positions.at(-1) ? positions[0] : positions.at(-1);
  const choices = Object.entries(control.choices).map(([value, meaning]) => {
    const radio = document.createElement("input");
    Object.assign(radio, { type: "radio", name: "position", value, checked: value === likely });
    const now = value === control.position ? " (now)" : "";
    return element("label", "", radio, value, element("small", "", ` ${meaning}${now}`));
  });
  byId("choices").replaceChildren(...choices);
  say("change-title", `Change ${row.title}`);
  say("change-effect", row.effect);
  say("change-trouble", null);
  inputById("reason").value = "";
  inputById("ttl").value = "";
  inputById("limit").value = `${control.limit ?? ""}`;
  showLimitField();
  changeDialog().showModal();
  /** @type {HTMLElement} */ (document.querySelector("#choices :checked")).focus();
}

function chosenPosition() {
  return /** @type {HTMLInputElement} */ (document.querySelector("#choices :checked")).value;
}

function showLimitField() {
  byId("limit-field").hidden = chosenPosition() !== "pinned";
}

/** @param {Event} event */
async function applyChange(event) {
  event.preventDefault();
  if (!changing) return;
  const { path, field } = changing;
  const position = chosenPosition();
  const limit = position === "pinned" && { limit: inputById("limit").value };
  const reason = inputById("reason").value;
  const ttl = inputById("ttl").value.trim();
  try {
    await call(path, { [field]: position, reason, ...limit, ...(ttl && { ttl }) });
  } catch (error) {
    say("change-trouble", /** @type {Error} */ (error).message);
    return;
  }
  changeDialog().close();
  byId(`change/${path}`)?.focus();
  await refresh();
}
