// The box that sends a task or a prompt.

function setUpComposer() {
  const [form, text, send] = [
    byId("composer", HTMLFormElement),
    byId("text", HTMLTextAreaElement),
    byId("send", HTMLButtonElement),
  ];
  const chosen = (/** @type {string} */ id) => byId(id, HTMLSelectElement).value;

  async function submit() {
    const [mode, [view, id]] = [chosen("mode"), address()];
    if (mode === "reply" && (view !== "sessions" || !id))
      throw new Error("Open a session first, or send this as a prompt.");
    const place =
      mode === "reply" ? { session: id } : { cwd: byId("folder", HTMLInputElement).value };
    const params = {
      text: text.value,
      target: chosen("target"),
      policy: chosen("policy"),
      ...place,
    };
    /** @type {{id: string, session: string}} */
    const started = await call(mode === "task" ? "tasks.start" : "sessions.prompt", params);
    location.hash = mode === "task" ? `tasks/${started.id}` : `sessions/${started.session}`;
    text.value = "";
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (send.disabled) return;
    send.disabled = true;
    await attempt(submit);
    send.disabled = false;
  });
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
}

async function fillComposer() {
  const agents = await listAgents();
  /** @type {{cwd: string}} */
  const status = await call("status");
  const names = agents
    .filter((agent) => agent.status !== "not_installed")
    .map((agent) => agent.name);
  show(
    byId("target", HTMLSelectElement),
    ["auto", ...names],
    (name) => new Option(name === "auto" ? "any agent" : name, name),
  );
  byId("folder", HTMLInputElement).value ||= status.cwd;
}
