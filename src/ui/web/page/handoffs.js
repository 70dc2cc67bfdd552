/**
 * @typedef {object} Handoff
 * @property {string} id
 * @property {string} status
 * @property {number} revision
 * @property {string} sender
 * @property {string} recipient
 * @property {string} subject
 * @property {string} requested_action
 * @property {string} minimal_context
 * @property {string} updated_at
 * @property {string | null} outcome
 * @property {string | null} reason
 * @property {string | null} dispatch
 * @property {string | null} session
 * @property {{event_type: string, actor: string, occurred_at: string}[]} history
 */

/** @param {Handoff} handoff */
function drawHandoff(handoff) {
  const { id, status, revision, dispatch, session } = handoff;
  /** @param {string} to @param {string} question @param {string} verb */
  const end = (to, question, verb) => async () => {
    const text = await ask(question, verb, "");
    if (text !== null) await call("handoffs.change", { id, status: to, text, revision });
  };
  /** @param {string} title @param {string | null} text */
  const part = (title, text) => (text ? [el("h3", "", title), el("p", "words", text)] : []);
  const isActive = !["closed", "cancelled", "archived"].includes(status);
  return el(
    "div",
    "stack",
    el("div", "line", el("h2", "", handoff.subject), badge(status)),
    facts(`${handoff.sender} to ${handoff.recipient}`, dispatch, id),
    el(
      "div",
      "actions",
      !dispatch &&
        ["open", "blocked"].includes(status) &&
        button("Run", () => call("handoffs.run", { id })),
      isActive && button("Close", end("closed", "What is the outcome?", "Close it")),
      isActive && button("Cancel", end("cancelled", "Why is it cancelled?", "Cancel it")),
      session && link(`#sessions/${session}`, "Session"),
    ),
    ...part("Action", handoff.requested_action),
    ...part("Context", handoff.minimal_context),
    ...part("Reason", handoff.reason),
    ...part("Outcome", handoff.outcome),
    el("h3", "", "History"),
    ...handoff.history.map((own) =>
      facts(when(own.occurred_at), `${own.event_type.replace("handoff_", "")} by ${own.actor}`),
    ),
  );
}

/** @returns {View} */
function handoffsView() {
  const [split, body] = [splitView("handoffs"), el("div", "scroll")];
  split.detail(body);
  return {
    node: split.node,
    follows: ["handoff", "towers"],
    async refresh(id) {
      /** @type {Handoff[]} */
      const all = await call("handoffs.list", { limit: split.limit });
      const rows = all.map((own) => [
        own.id,
        own.subject,
        own.status,
        `${own.sender} to ${own.recipient}`,
        when(own.updated_at),
      ]);
      split.list(id, rows, "No handoffs yet. Agents make them, and so does tower handoff create.");
      /** @type {Handoff[]} */
      const chosen = id ? [await call("handoffs.get", { id })] : [];
      show(body, chosen, drawHandoff, "Choose a handoff to see its request and its history.");
    },
  };
}
