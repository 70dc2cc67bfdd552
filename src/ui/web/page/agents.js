/**
 * @typedef {object} Agent
 * @property {string} name
 * @property {string} status
 * @property {string} description
 * @property {string[]} capabilities
 * @property {string | null} reason
 * @property {string | null} fix
 * @property {string | null} resting_until
 * @property {Record<string, [number, number]>} track_record
 */

/** @returns {Promise<Agent[]>} */
function listAgents() {
  return call("agents.list");
}

/** @param {Agent} agent */
function drawAgent(agent) {
  const record = Object.entries(agent.track_record).map(
    ([kind, [verified, tried]]) => `${kind}: ${verified} of ${tried} verified`,
  );
  return el(
    "div",
    "card",
    el("div", "line", el("h2", "", agent.name), badge(agent.status)),
    el("p", "", agent.description),
    agent.resting_until && el("p", "wait", `Rests until ${when(agent.resting_until)}`),
    agent.reason && facts(agent.reason, agent.fix),
    facts(...agent.capabilities),
    facts(...(record.length ? record : ["No tasks yet"])),
  );
}

/** @returns {View} */
function agentsView() {
  const node = el("div", "cards scroll");
  return {
    node,
    // A rest ends with no event.
    follows: ["agents", "minute"],
    refresh: async () => show(node, await listAgents(), drawAgent),
  };
}
