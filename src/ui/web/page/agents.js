// The agents: their health, quota and cost, and manifests that cannot be read.

/**
 * @typedef {object} Agent
 * @property {string} name
 * @property {string} status
 * @property {string} channel
 * @property {string} description
 * @property {string[]} capabilities
 * @property {string | null} reason
 * @property {string | null} fix
 * @property {string | null} resting_until
 * @property {Record<string, [number, number]>} track_record
 */
/** @typedef {{input_tokens: number, output_tokens: number, cost: Record<string, number>}} Spent */
/** @typedef {Spent & {agent: string | null, project: string, turns: number, cost_partial: boolean, tokens_partial: boolean}} Usage */
/** @typedef {{agent: string, window: string, used_percent: number, resets_at: string | null, seen: string}} Quota */

/** @returns {Promise<Agent[]>} */
function listAgents() {
  return call("agents.list");
}

/** Empty where nothing has been reported. @param {Spent} spent */
function spending({ input_tokens, output_tokens, cost }) {
  const tokens = input_tokens + output_tokens;
  const costs = Object.entries(cost ?? {}).map(
    ([currency, amount]) => `${amount.toFixed(4)} ${currency}`,
  );
  return [tokens > 0 && `${tokens.toLocaleString()} tokens`, ...costs].filter(Boolean).join(", ");
}

/** @param {Usage} usage */
function drawUsage(usage) {
  const spent = spending(usage);
  const isPartial =
    usage.tokens_partial || (usage.cost_partial && Object.keys(usage.cost).length > 0);
  return facts(
    lastPart(usage.project),
    count(usage.turns, "turn"),
    spent && isPartial ? `at least ${spent}` : spent,
  );
}

/** @param {Quota} quota */
function drawQuota({ window, used_percent, resets_at, seen }) {
  const until = resets_at ? `, until ${when(resets_at)}` : "";
  return el(
    "p",
    "",
    `${Math.round(used_percent)}% of its ${window} quota is used${until}, as of ${when(seen)}`,
  );
}

/** @returns {View} */
function agentsView() {
  const [cards, broken, problem] = [el("div", "cards"), el("div", "column"), problemLine()];
  /** When each was checked from here. @type {Map<string, string>} */
  const checked = new Map();

  /** @param {Agent & {usage: Usage[], quota: Quota[], checkedAt?: string}} agent */
  function drawAgent({ name, status, reason, fix, usage, quota, checkedAt, ...agent }) {
    const record = Object.entries(agent.track_record).map(
      ([kind, [verified, tried]]) => `${kind}: ${verified} of ${tried} verified`,
    );
    const check = async () => {
      await call("agents.check", { name });
      checked.set(name, new Date().toISOString());
      refresh();
    };
    return el(
      "div",
      "card",
      el("div", "line", el("h2", "", name), badge(status)),
      el("p", "", agent.description),
      agent.resting_until && el("p", "wait", `Rests until ${when(agent.resting_until)}`),
      reason && el("p", "wait words", describe({ message: reason, hint: fix ?? "" })),
      ...quota.map(drawQuota),
      ...usage.map(drawUsage),
      facts(...agent.capabilities),
      record.length > 0 && facts(...record),
      agent.channel === "process" &&
        status !== "not_installed" &&
        el(
          "div",
          "actions",
          button("Check", check),
          checkedAt && facts(`checked ${when(checkedAt)}`),
        ),
    );
  }

  /** @param {{name: string | null, error: Problem}} problem */
  const drawBroken = ({ name, error }) =>
    el(
      "div",
      "card",
      el("div", "line", el("h2", "", name ?? "Settings"), badge("broken")),
      el("p", "bad words", describe(error)),
    );

  async function fill() {
    const agents = await listAgents();
    /** @type {{usage: Usage[], quota: Quota[]}} */
    const { usage, quota } = await call("agents.usage");
    /** @type {{name: string | null, error: Problem}[]} */
    const problems = await call("agents.problems");
    const withFigures = agents.map((agent) => ({
      ...agent,
      usage: usage.filter((row) => row.agent === agent.name),
      quota: quota.filter((row) => row.agent === agent.name),
      checkedAt: checked.get(agent.name),
    }));
    show(broken, problems, drawBroken);
    show(cards, withFigures, drawAgent);
  }
  // A rest ends and a manifest is edited with no event, so it looks again every few seconds.
  const poll = paced(
    async () => refresh(),
    3000,
    () => {},
  );
  const refresh = paced(fill, 50, problem.set);
  return {
    node: scrollable(el("div", "column scroll", problem.node, broken, cards), "Agents"),
    hear({ type }) {
      if (["all", "agents"].includes(type)) refresh();
      if (type === "second") poll();
    },
  };
}
