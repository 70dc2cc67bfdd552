/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string | null} name
 * @property {string | null} title
 * @property {string | null} agent
 * @property {string} cwd
 * @property {string} state
 * @property {string} updated
 * @property {number} turns
 */

/** @param {Session} session */
function titleOf(session) {
  return session.title ?? session.name ?? session.id;
}

/** @param {Session} session */
function stateOf(session) {
  return waitingSessions.includes(session.id) ? "waiting" : session.state;
}

/** @returns {View} */
function sessionsView() {
  const split = splitView("sessions");
  const hint = el("p", "empty", "Choose a session to follow it live.");
  /** @type {{head: HTMLElement, transcript: Transcript} | undefined} */
  let open;

  /** @param {Session} own */
  const drawHead = (own) =>
    el(
      "div",
      "stack",
      el("div", "line", el("h2", "", titleOf(own)), badge(own.state)),
      el(
        "div",
        "line",
        facts(own.cwd, own.name, own.id.slice(0, 8)),
        ["running", "waiting"].includes(own.state) &&
          button("Cancel the turn", () => call("sessions.cancel", { id: own.id })),
      ),
    );

  /** @param {string} id */
  async function showList(id) {
    /** @type {Session[]} */
    const all = await call("sessions.list", { limit: split.limit });
    const rows = all.map((own) => [
      own.id,
      titleOf(own),
      stateOf(own),
      own.agent ?? "",
      count(own.turns, "turn"),
      when(own.updated),
    ]);
    split.list(id, rows, "No sessions yet. Those of your editors and scripts show here.");
  }

  /** @param {string} id */
  async function showChosen(id) {
    if (!id) {
      open = undefined;
      return split.detail(hint);
    }
    if (open?.transcript.id !== id)
      open = { head: el("div", "head"), transcript: new Transcript(id) };
    const { head, transcript } = open;
    split.node.classList.add("open");
    split.detail(head, transcript.node);
    const session = await transcript.update();
    show(head, [{ ...session, updated: "", state: stateOf(session) }], drawHead);
  }

  return {
    node: split.node,
    follows: ["session", "towers", "approvals"],
    refresh: async (id) => void (await Promise.all([showChosen(id), showList(id)])),
  };
}
