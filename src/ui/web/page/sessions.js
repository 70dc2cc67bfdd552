// Conversations: their list, and one of them with its box.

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
 * @property {number} input_tokens
 * @property {number} output_tokens
 * @property {Record<string, number>} cost
 * @property {string} [line] What a search has found in it.
 */

const TRANSCRIPT_PAUSE_MS = 8;

/** @param {Session} session */
function titleOf(session) {
  return session.title ?? session.name ?? session.id;
}

/** @param {Session} session */
function stateOf({ id, state }) {
  return waitingQuestions.some((question) => question.session === id) ? "waiting" : state;
}

/** The queue and the box, which need the session's whole id. @param {string} id @param {() => void} onSent */
function replyArea(id, onSent) {
  const agent = agentChoice(`agent ${id}`, "automatic");
  const policy = kept(`policy ${id}`, choice(POLICIES));
  const box = composer({
    key: `session ${id}`,
    label: "Reply",
    verb: "Send",
    beside: [labelled("Agent", agent.select), labelled("Permissions", policy)],
    async send(text) {
      await call("sessions.prompt", {
        session: id,
        text,
        target: agent.select.value,
        policy: policy.value,
      });
      queue.refresh();
      onSent();
    },
  });
  const queue = queueOf(id, box.putBack);
  return {
    id,
    nodes: [queue.node, box.node],
    queue,
    fillAgents: paced(agent.fill, LIST_PAUSE_MS, () => {}),
  };
}

/** @param {string} given The id, its start, or a name. @returns {Detail} */
function openSession(given) {
  const [head, foot, problem] = [el("div", ""), el("div", "foot"), problemLine()];
  /** @type {ReturnType<typeof replyArea> | undefined} */
  let reply;

  // What waits would otherwise begin at once, so it goes back into the box first.
  const cancel = button("Cancel the turn", async () => {
    await reply?.queue.withdraw();
    await call("sessions.cancel", { id: reply?.id });
  });
  const about = el("div", "grow");
  const jumps = [
    button("To the start", () => transcript.go("start")),
    button("To the end", () => transcript.go("end")),
  ];
  const tools = Object.assign(el("div", "actions", about, cancel, ...jumps), { hidden: true });

  async function update() {
    const { session, context } = await transcript.update();
    if (!reply) {
      reply = replyArea(session.id, () => transcript.follows || transcript.go("end"));
      transcript.id = session.id;
      foot.append(...reply.nodes);
      reply.fillAgents();
      reply.queue.refresh();
    }
    const state = stateOf(session);
    show(head, [[titleOf(session), state]], ([title, word]) =>
      el("div", "line", el("h2", "", title), badge(word ?? "")),
    );
    const used = context && `${Math.round((100 * context[0]) / context[1])}% of the context`;
    const all = [session.cwd, session.agent, used, spending(session), session.id.slice(0, 8)];
    show(about, [all], (parts) => facts(...parts));
    cancel.hidden = !["running", "waiting"].includes(state);
    tools.hidden = false;
  }
  const refresh = paced(update, TRANSCRIPT_PAUSE_MS, problem.set);
  /** @type {Transcript} */
  const transcript = new Transcript(given, refresh);

  return {
    parts: [problem.node, el("div", "head stack", head, tools), transcript.node, foot],
    hear({ type, id }) {
      const isOwn = type === "session" && (!reply || id === reply.id);
      if (isOwn || ["all", "towers", "approvals"].includes(type)) refresh();
      // Another client's prompt joins the queue with no event.
      if (isOwn || ["all", "second"].includes(type)) reply?.queue.refresh();
      if (["all", "agents"].includes(type)) reply?.fillAgents();
    },
  };
}

function sessionsView() {
  const search = Object.assign(el("input", ""), {
    type: "search",
    ariaLabel: "Search the sessions",
    placeholder: "Search",
  });
  const query = () => (/[\p{L}\p{N}]/u.test(search.value) ? search.value : undefined);
  return splitView({
    name: "sessions",
    follows: ["session", "towers", "approvals"],
    tools: el("div", "tools", search),
    async rows(limit) {
      /** @type {Session[]} */
      const all = await call("sessions.list", { limit, query: query() });
      return all.map((session) => ({
        id: session.id,
        title: titleOf(session),
        states: [stateOf(session)],
        line: session.line,
        facts: [
          lastPart(session.cwd),
          session.agent,
          count(session.turns, "turn"),
          when(session.updated),
        ],
      }));
    },
    empty: () =>
      query()
        ? "No session has all of these words."
        : "No sessions yet. Start one with New. Those of your editors and scripts show here too.",
    hint: "Choose a session to follow it and to reply.",
    open: openSession,
  });
}
