// Handoffs: their list, one of them with its whole request, and the form for a new one.

/** @typedef {{cwd: string, policy: string, allow?: string[], extra_folders?: string[], trusts_project?: boolean}} Terms */
/** @typedef {{event_type: string, actor: string, occurred_at: string, resolution_summary: string}} HandoffEvent */
/**
 * @typedef {object} HandoffFields
 * @property {string} id
 * @property {string} status
 * @property {number} revision
 * @property {string} sender
 * @property {string} recipient
 * @property {string} subject
 * @property {string} updated_at
 * @property {string | null} outcome
 * @property {string | null} reason
 * @property {string | null} dispatch
 * @property {string | null} session
 * @property {Terms} terms
 * @property {HandoffEvent[]} history
 */
/** @typedef {HandoffFields & Record<string, unknown>} Handoff */

/** Every field of a request that its head does not show. */
const REQUEST_FIELDS = {
  requested_action: "What to do",
  minimal_context: "Context",
  constraints: "Constraints",
  related_paths: "Related paths",
  response_format: "Form of the answer",
  due_at: "Due",
  approval_context: "Approval",
  correlation_id: "Part of",
  causation_id: "Caused by",
};

/** @param {string} title @param {Child} content */
function section(title, content) {
  return content && el("div", "", el("h3", "", title), content);
}

/** @param {Handoff} handoff */
function drawRequest(handoff) {
  const { sender, recipient, terms, session, reason, outcome } = handoff;
  const field = (/** @type {[string, string]} */ [key, title]) => {
    const text = [handoff[key] ?? ""].flat().join("\n");
    return section(title, text && el("p", "words", reveal(text)));
  };
  const rights = [
    `In ${terms.cwd}`,
    `Permissions: ${POLICIES[terms.policy]}`,
    ...(terms.allow ?? []).map((pattern) => `May run ${pattern}`),
    ...(terms.extra_folders ?? []).map((folder) => `May use ${folder}`),
    ...(terms.trusts_project ? ["The project's own agent settings apply"] : []),
  ];
  return el(
    "div",
    "column",
    el("div", "line", el("h2", "", reveal(handoff.subject)), badge(handoff.status)),
    facts(
      `${sender} to ${recipient}`,
      `${handoff.handoff_kind}, ${handoff.issue_type}`,
      `${handoff.priority} priority`,
      `${handoff.risk_level} risk`,
      handoff.approval_needed === true && "needs approval",
      handoff.dispatch,
      handoff.id,
    ),
    ...Object.entries(REQUEST_FIELDS).map(field),
    section("Where it runs", el("p", "words", reveal(rights.join("\n")))),
    section("Reason", reason && el("p", "words", reword(reason))),
    section("Outcome", outcome && drawMarkdown(outcome)),
    session && link(`#sessions/${session}`, "The agent's session"),
  );
}

/** @param {HandoffEvent} event */
function drawEvent({ event_type, actor, occurred_at, resolution_summary }) {
  const what = event_type.replace("handoff_", "").replaceAll("_", " ");
  const hasWords =
    ["blocked", "closed", "cancelled"].includes(what) && resolution_summary !== "pending";
  const line = facts(when(occurred_at), `${what} by ${actor}`);
  return el("div", "", line, hasWords && el("p", "words", reword(resolution_summary)));
}

/**
 * Each change names the revision that is drawn, and Run the permissions that are.
 * @param {{id: string, status: string, revision: number, mayRun: boolean, policy: string}} shown
 * @param {HTMLTextAreaElement} box
 */
function drawHandoffActions({ id, status, revision, mayRun, policy }, box) {
  /** @param {string} label @param {string} to */
  const move = (label, to, takesWords = true) =>
    careful(label, async () => {
      await call("handoffs.change", {
        id,
        status: to,
        text: takesWords ? box.value : "",
        revision,
      });
      if (takesWords) enter(box, "");
    });
  if (["closed", "cancelled"].includes(status))
    return el("div", "actions", move("Archive", "archived", false));
  if (status === "archived") return el("div", "");
  const permissions = choice(POLICIES);
  return el(
    "div",
    "actions",
    mayRun && Object.assign(permissions, { ariaLabel: "Permissions for Run", value: policy }),
    mayRun &&
      careful("Run", () => call("handoffs.run", { id, policy: permissions.value }), "primary"),
    ["open", "blocked"].includes(status) && move("Acknowledge", "acknowledged", false),
    move("Close", "closed"),
    status !== "blocked" && move("Block", "blocked"),
    move("Cancel", "cancelled"),
  );
}

/** @param {string} given The id, or its start. @returns {Detail} */
function openHandoff(given) {
  const [request, actions, history] = [el("div", ""), el("div", ""), el("div", "column")];
  const [box, problem] = [kept(`handoff ${given}`, el("textarea", "")), problemLine()];
  const words = labelled("The outcome, to close it; or the reason, to block or cancel it", box);
  const body = el("div", "stack", request, words, actions, el("h3", "", "History"), history);
  body.hidden = true;
  async function update() {
    const agents = await listAgents();
    /** @type {Handoff} */
    const handoff = await call("handoffs.get", { id: given });
    const { id, status, revision, dispatch, terms } = handoff;
    const mayRun =
      !dispatch &&
      ["open", "blocked"].includes(status) &&
      agents.some(({ name }) => name === handoff.recipient);
    show(request, [{ ...handoff, history: [] }], drawRequest);
    show(actions, [{ id, status, revision, mayRun, policy: terms.policy }], (shown) =>
      drawHandoffActions(shown, box),
    );
    show(history, handoff.history, drawEvent);
    // Words that someone else's change has overtaken stay in sight.
    words.hidden = ["closed", "cancelled", "archived"].includes(status) && !box.value;
    body.hidden = false;
  }
  const refresh = paced(update, 50, problem.set);
  box.addEventListener("input", () => box.value || refresh());
  return {
    parts: [problem.node, scrollable(el("div", "scroll", body), "The handoff")],
    hear: ({ type }) => ["all", "handoff", "towers"].includes(type) && refresh(),
  };
}

/** @returns {Detail} */
function newHandoff() {
  const line = (/** @type {string} */ name) =>
    Object.assign(kept(`handoff ${name}`, el("input", "")), { required: true });
  const [to, subject] = [line("to"), line("subject")];
  const [context, constraints] = [
    kept("handoff context", el("textarea", "")),
    kept("handoff constraints", el("textarea", "")),
  ];
  const [project, policy] = [
    projectChoice("handoff project"),
    kept("handoff policy", choice(POLICIES)),
  ];
  const recordOnly = kept(
    "handoff start",
    choice({ run: "Start it, if it is to an agent", record: "Only record it" }),
  );
  const problem = problemLine();
  const { node } = composer({
    key: "handoff action",
    label: "What is to be done?",
    verb: "Hand it over",
    above: [
      el("h2", "", "A new handoff"),
      el(
        "div",
        "choices",
        labelled("To (an agent, or any name)", to),
        labelled("Subject", subject),
      ),
      project.node,
      labelled("Context", context),
      labelled("Constraints", constraints),
    ],
    beside: [labelled("Permissions", policy), labelled("Then", recordOnly)],
    async send(text) {
      const words = {
        requested_action: text,
        minimal_context: context.value,
        constraints: constraints.value,
      };
      const request = { sender: "user", recipient: to.value, subject: subject.value, ...words };
      /** @type {Handoff} */
      const made = await call("handoffs.create", {
        request,
        cwd: project.value(),
        policy: policy.value,
        record_only: recordOnly.value === "record",
      });
      for (const control of [subject, context, constraints]) enter(control, "");
      location.hash = `handoffs/${made.id}`;
    },
  });
  const refresh = paced(project.fill, LIST_PAUSE_MS, problem.set);
  return {
    parts: [problem.node, el("div", "stack scroll", node)],
    hear: ({ type }) => type === "all" && refresh(),
  };
}

function handoffsView() {
  return splitView({
    name: "handoffs",
    follows: ["handoff", "towers"],
    tools: el(
      "div",
      "tools",
      Object.assign(link("#handoffs/new", "Make a handoff"), { className: "button" }),
    ),
    async rows(limit) {
      /** @type {Handoff[]} */
      const all = await call("handoffs.list", { limit });
      return all.map(({ id, subject, status, sender, recipient, terms, updated_at }) => ({
        id,
        title: subject,
        states: [status],
        facts: [lastPart(terms.cwd), `${sender} to ${recipient}`, when(updated_at)],
      }));
    },
    empty: () => "No handoffs yet.",
    hint: "Choose a handoff to see its request and its history.",
    open: (id) => (id === "new" ? newHandoff() : openHandoff(id)),
  });
}
