// Tasks: their list, and one of them with all that can be done to it.

/** @typedef {{id: string, task: string, agent: string | null, done: boolean}} Step */
/**
 * @typedef {object} TaskFields
 * @property {string} id
 * @property {string} task
 * @property {string} state
 * @property {string} created
 * @property {string} root
 * @property {string | null} doing
 * @property {string | null} question
 * @property {string | null} commit
 * @property {string | null} commit_branch
 * @property {string | null} branch
 * @property {string | null} follows
 * @property {{in_place: boolean, policy: string}} options
 * @property {{agent: string, approves: boolean, said: string} | null} review
 * @property {string[]} replies
 * @property {string[]} sessions
 * @property {string[]} uncertain
 * @property {Attempt[]} history
 * @property {Step[] | null} steps
 * @property {Check[] | null} baseline
 */
/** @typedef {TaskFields & Attempt} Task */
/** @typedef {{marked: string[], left: string[]}} Landed */

/** @param {Task} task */
function isInTheFiles({ state, options, files }) {
  return state === "applied" || (options.in_place && state !== "undone" && files.length > 0);
}

/** @param {Task} task */
function statesOf(task) {
  const { state, verdict, question, cause, files } = task;
  if (state === "running") return [state];
  if (state === "interrupted") return [cause?.kind === "cancelled" ? "cancelled" : state];
  const place = isInTheFiles(task) ? "applied" : state === "undone" ? state : "not applied";
  return [question ? "waiting" : verdict, files.length > 0 && place];
}

/** Applies or undoes, and offers to merge where the user's own edits are in the way. @param {string} method @param {object} params */
async function land(method, params) {
  /** @type {(merge: boolean) => Promise<Landed>} */
  const send = (merge) => call(method, { ...params, merge });
  const landed = await send(false).catch(async (error) => {
    if (error.cause !== "can_merge") throw error;
    const sure = await ask(explain(error), "Merge");
    return sure === null ? undefined : send(true);
  });
  if (landed?.marked.length)
    tell(`These files now hold conflict markers, for you to edit: ${landed.marked.join(", ")}`);
  else if (landed?.left.length)
    tell(`These stay, since they may be your own work: ${landed.left.join(", ")}`);
}

/** @param {string} id @param {"message" | "branch"} field @param {string} question @param {string} value @returns {Promise<void>} */
async function commit(id, field, question, value, problem = "") {
  const given = await ask([problem, question].join("\n\n").trim(), "Commit", value);
  if (!given) return;
  /** @type {string[]} */
  let left;
  try {
    ({ left } = /** @type {Landed} */ (await call("tasks.commit", { id, [field]: given })));
  } catch (error) {
    // It asks again, so that what was typed is not lost.
    return commit(id, field, question, given, explain(error));
  }
  if (left.length)
    tell(`The commit lacks these, which are ignored or may be your own work: ${left.join(", ")}`);
}

/** What decides the buttons, so that they are drawn anew only when they change. @param {Task} task */
function abilitiesOf(task) {
  const { id, root, state, verdict, files, uncertain, changes } = task;
  const [isIn, hasWork] = [isInTheFiles(task), state !== "running" && files.length > 0];
  return {
    id,
    root,
    state,
    changes,
    subject: task.task.split("\n")[0] ?? "",
    isSound: ["verified", "passing"].includes(verdict ?? ""),
    mayApply: hasWork && !isIn,
    mayUndo: hasWork && isIn,
    mayUndoRest: state === "undone" && uncertain.length > 0,
    mayCommit: hasWork && (!task.commit || task.commit_branch !== null),
  };
}

/** @param {ReturnType<typeof abilitiesOf>} abilities */
function drawTaskActions({ id, root, state, subject, isSound, ...can }) {
  const isWanted = async (/** @type {string} */ verb) =>
    isSound || (await ask(`This work is not verified. Bring it into ${root}?`, verb)) !== null;
  const apply = async () => (await isWanted("Apply")) && land("tasks.apply", { id });
  const commitHere = async () =>
    (can.mayUndo || (await isWanted("Go on"))) &&
    commit(id, "message", `The message of the commit in ${root}`, subject);
  return el(
    "div",
    "actions",
    state === "running" && button("Cancel", () => call("tasks.cancel", { id })),
    state === "interrupted" && careful("Resume", () => call("tasks.resume", { id })),
    can.mayApply && careful("Apply", apply),
    can.mayUndo && careful("Undo", () => land("tasks.undo", { id })),
    can.mayUndoRest &&
      careful("Undo what may be mine too", () => land("tasks.undo", { id, all: true })),
    can.mayCommit && careful("Commit", commitHere),
    can.mayCommit &&
      careful("Commit on a new branch", () =>
        commit(id, "branch", `The new branch in ${root}`, ""),
      ),
  );
}

/** @param {Task} task */
function drawTaskHead(task) {
  const { id, root, agent, options, branch, follows, sessions } = task;
  return el(
    "div",
    "column",
    el(
      "div",
      "line",
      el("h2", "words grow", task.task),
      ...statesOf(task).map((word) => word && badge(word)),
    ),
    facts(
      root,
      agent,
      POLICIES[options.policy],
      branch && `on the branch ${branch}`,
      task.commit &&
        `committed as ${task.commit.slice(0, 8)} on ${task.commit_branch ?? "your branch"}`,
      id,
    ),
    el(
      "div",
      "actions",
      sessions.length > 0 && link(`#sessions/${sessions.at(-1)}`, "The agent's session"),
      follows && link(`#tasks/${follows}`, "The task before"),
    ),
  );
}

/** @param {Task} task */
function drawTaskNews({ state, doing, cause, notes, replies, question, steps, review }) {
  const isOver = state !== "running";
  const further = notes.filter((note) => !cause || !note.includes(cause.message));
  return el(
    "div",
    "column",
    doing && el("p", "", el("strong", "", "Now: "), reword(doing)),
    isOver &&
      cause &&
      cause.kind !== "cancelled" &&
      el("p", "bad words", `Cause: ${describe(cause)}`),
    isOver && question && el("p", "wait", "The agent has a question. Answer it in the box below."),
    ...(isOver ? further : []).map((note) => el("p", "words wait", reword(note))),
    ...replies.map((reply) => el("p", "prompt words", reply)),
    ...(steps ?? []).map((step) =>
      el(
        "div",
        "",
        badge(step.done ? "done" : "open"),
        ` ${step.task}`,
        step.agent && ` (${step.agent})`,
      ),
    ),
    review &&
      folded(
        true,
        [`${review.agent} ${review.approves ? "approves" : "objects"}`],
        drawMarkdown(review.said),
      ),
  );
}

/** @param {string} given The id, or its start. @returns {Detail} */
function openTask(given) {
  const [head, actions, news] = [el("div", ""), el("div", ""), el("div", "")];
  const [attempts, baseline, log] = [el("div", "column"), el("div", ""), el("div", "")];
  const [foot, problem, history] = [el("div", "foot"), problemLine(), folded(false, ["Log"], log)];
  let isRunning = false;

  /** @param {string} id */
  const replyBox = (id) =>
    composer({
      key: `task ${id}`,
      label: "Answer the agent, or ask for more",
      verb: "Reply",
      async send(text) {
        /** @type {Task} */
        const next = await call("tasks.reply", { id, text });
        // A reply to an applied task is a new one.
        if (next.id !== id) location.hash = `tasks/${next.id}`;
      },
    }).node;

  async function update() {
    /** @type {{time: string, text: string}[]} */
    const lines = await call("tasks.log", { id: given });
    /** @type {Task} */
    const task = await call("tasks.get", { id: given });
    isRunning = task.state === "running";
    show(head, [{ ...task, doing: null }], drawTaskHead);
    show(actions, [abilitiesOf(task)], drawTaskActions);
    show(news, [task], drawTaskNews);
    show(attempts, attemptsOf(task), drawAttempt);
    show(baseline, task.baseline?.length ? [task.baseline] : [], (checks) =>
      folded(false, ["The checks before the change"], ...checks.map(drawCheck)),
    );
    show(log, lines, ({ time, text }) => facts(when(time), reword(text)));
    show(foot, isRunning ? [] : [task.id], replyBox);
    history.hidden = false;
  }
  history.hidden = true;
  const refresh = paced(update, 50, problem.set);
  const body = el("div", "stack scroll grow", head, actions, news, attempts, baseline, history);
  return {
    parts: [problem.node, scrollable(body, "The task"), foot],
    hear({ type }) {
      // What it is doing changes with no event.
      if (["all", "task", "towers", "approvals"].includes(type) || (type === "second" && isRunning))
        refresh();
    },
  };
}

function tasksView() {
  return splitView({
    name: "tasks",
    follows: ["task", "towers"],
    tools: el("div", ""),
    async rows(limit) {
      /** @type {Task[]} */
      const all = await call("tasks.list", { limit });
      return all.map((task) => ({
        id: task.id,
        title: task.task.slice(0, 200),
        states: statesOf(task),
        facts: [lastPart(task.root), task.agent, when(task.created)],
      }));
    },
    empty: () => "No tasks yet. Start one with New.",
    hint: "Choose a task to see its attempts, checks and changes.",
    open: openTask,
  });
}
