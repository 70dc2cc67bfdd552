/** @typedef {{command: string, passed: boolean, ending: string, output: string}} Check */
/** @typedef {{id: string, task: string, agent: string | null, done: boolean}} Step */
/**
 * @typedef {object} Task
 * @property {string} id
 * @property {string} task
 * @property {string} state
 * @property {string} created
 * @property {string} root
 * @property {string | null} changes
 * @property {string} said
 * @property {string | null} doing
 * @property {string | null} verdict
 * @property {string | null} agent
 * @property {number} attempts
 * @property {string[]} files
 * @property {string[]} notes
 * @property {Step[] | null} steps
 * @property {Check[]} checks
 * @property {Check[] | null} baseline
 */

/** @param {Check} check */
function drawCheck({ command, passed, ending, output }) {
  const line = el(
    "div",
    "",
    badge(passed ? "passed" : "failed"),
    ` ${command}`,
    !passed && ` (${ending})`,
  );
  return el("div", "", line, output && el("pre", "", output));
}

/** @param {{task: Task, diff: string}} shown */
function drawTask({ task, diff }) {
  const { id, state, files } = task;
  const [steps, checks] = [
    task.steps ?? [],
    task.checks.length ? task.checks : (task.baseline ?? []),
  ];
  const apply = async () => {
    if (
      ["verified", "passing"].includes(task.verdict ?? "") ||
      (await ask("This work is not verified. Bring it into your files?", "Apply")) !== null
    ) {
      await call("tasks.apply", { id });
    }
  };
  return el(
    "div",
    "stack",
    el("div", "line", el("h2", "words", task.task), task.verdict && badge(task.verdict)),
    facts(task.root, task.agent, count(task.attempts, "attempt"), id),
    el(
      "div",
      "actions",
      badge(state === "kept" ? "not applied" : state),
      state === "running" && button("Cancel", () => call("tasks.cancel", { id })),
      ["kept", "undone"].includes(state) && files.length > 0 && button("Apply", apply),
      state === "applied" && button("Undo", () => call("tasks.undo", { id })),
    ),
    task.doing && facts(task.doing),
    task.said && el("p", "words", task.said),
    ...task.notes.map((note) => el("p", "words wait", note)),
    steps.length > 0 && el("h3", "", "Steps"),
    ...steps.map((step) =>
      el(
        "div",
        "",
        badge(step.done ? "done" : "open"),
        ` ${step.task}`,
        step.agent && ` (${step.agent})`,
      ),
    ),
    el("h3", "", checks === task.checks ? "Checks" : "Checks, before the change"),
    ...checks.map(drawCheck),
    !checks.length && facts("None has run."),
    el("h3", "", "Changes"),
    diff ? diffOf(diff) : facts("None."),
  );
}

/** @returns {View} */
function tasksView() {
  const [split, body] = [splitView("tasks"), el("div", "scroll")];
  let known = { tree: "", diff: "" };
  split.detail(body);
  return {
    node: split.node,
    follows: ["task", "towers"],
    async refresh(id) {
      /** @type {Task[]} */
      const all = await call("tasks.list", { limit: split.limit });
      const rows = all.map((own) => [
        own.id,
        own.task,
        own.verdict ?? own.state,
        own.agent ?? "",
        when(own.created),
      ]);
      split.list(id, rows, "No tasks yet. Send one above, or use tower run.");
      if (!id)
        return show(body, [], drawTask, "Choose a task to see its steps, checks and changes.");
      /** @type {Task} */
      const task = await call("tasks.get", { id });
      if (known.tree !== id + task.changes + task.files) {
        /** @type {{diff: string}} */
        const { diff } = task.files.length ? await call("tasks.diff", { id }) : { diff: "" };
        known = { tree: id + task.changes + task.files, diff };
      }
      show(body, [{ task, diff: known.diff }], drawTask);
    },
  };
}
