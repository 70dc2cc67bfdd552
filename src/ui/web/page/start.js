// The one place where a new conversation or task begins.

/** @returns {View} */
function startView() {
  const kinds = { conversation: "a conversation", task: "a checked task" };
  const [kind, policy] = [kept("new kind", choice(kinds)), kept("new policy", choice(POLICIES))];
  const [project, agent] = [projectChoice("new project"), agentChoice("new agent", "automatic")];
  const check = Object.assign(kept("new check", el("input", "")), {
    placeholder: "the project's own",
    spellcheck: false,
  });
  const [checkField, meaning, problem] = [
    labelled("Check", check),
    el("p", "faint"),
    problemLine(),
  ];

  function adjust() {
    checkField.hidden = kind.value !== "task";
    meaning.textContent = checkField.hidden
      ? "The agent works in your own files, and you go on by replying."
      : "The agent works in a copy. Its changes reach your files once the checks pass.";
  }
  kind.addEventListener("input", adjust);
  adjust();

  const { node } = composer({
    key: "new",
    label: "What do you want done?",
    verb: "Start",
    above: [
      el("h2", "", "Start something new"),
      project.node,
      el("div", "choices", labelled("As", kind), checkField),
      meaning,
    ],
    beside: [labelled("Agent", agent.select), labelled("Permissions", policy)],
    async send(text) {
      const params = {
        text,
        cwd: project.value(),
        target: agent.select.value,
        policy: policy.value,
      };
      const checks = check.value.trim() ? [check.value] : [];
      /** @type {{id: string, session: string}} */
      const started = await (kind.value === "task"
        ? call("tasks.start", { ...params, checks })
        : call("sessions.prompt", params));
      if (kind.value !== "task") {
        keep(`policy ${started.session}`, policy.value);
        keep(`agent ${started.session}`, agent.select.value);
      }
      location.hash = kind.value === "task" ? `tasks/${started.id}` : `sessions/${started.session}`;
    },
  });
  const refresh = paced(
    () => Promise.all([project.fill(), agent.fill()]),
    LIST_PAUSE_MS,
    problem.set,
  );
  return {
    node: el("div", "scroll", el("div", "card narrow", problem.node, node)),
    hear: ({ type }) => ["all", "agents"].includes(type) && refresh(),
  };
}
