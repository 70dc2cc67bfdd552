// A task's attempts, each with its own words, checks and changes.

/** @typedef {{command: string, passed: boolean, ending: string, output: string}} Check */
/**
 * @typedef {object} Attempt
 * @property {string | null} verdict
 * @property {string | null} agent
 * @property {string} said
 * @property {Problem | null} cause
 * @property {string | null} changes
 * @property {string[]} files
 * @property {string[]} undelivered
 * @property {string[]} notes
 * @property {Check[]} checks
 */

/** @typedef {Attempt & {task: string, title: string, number?: number, isLatest: boolean}} ShownAttempt */

/** @param {Check} check */
function drawCheck({ command, passed, ending, output }) {
  const state = badge(passed ? "passed" : "failed");
  const line = el("div", "", state, " ", el("code", "", command), !passed && ` (${ending})`);
  return el("div", "column", line, output && el("pre", "", output));
}

/** The latest first. @param {Task} task @returns {ShownAttempt[]} */
function attemptsOf(task) {
  const { verdict, agent, said, cause, changes, files, undelivered, notes, checks } = task;
  /** @type {(Attempt & {title: string, number?: number})[]} */
  const all = task.history.map((one, at) => ({
    ...one,
    title: `Attempt ${at + 1}`,
    number: at + 1,
  }));
  // A plan's steps, and a turn that was stopped, leave work that no attempt has been judged on.
  if (changes !== (all.at(-1)?.changes ?? null) || (!all.length && (said || files.length > 0))) {
    const isJudged = verdict !== null;
    const rest = { verdict, agent, said, cause, changes, files, undelivered, notes };
    all.push({
      ...rest,
      checks: isJudged ? checks : [],
      title: isJudged ? "The result" : "The work so far",
    });
  }
  return all
    .map((one, at) => ({ ...one, task: task.id, isLatest: at === all.length - 1 }))
    .reverse();
}

/** @param {ShownAttempt} attempt */
function drawAttempt(attempt) {
  const { task, number, title, verdict, agent, said, cause, files, undelivered, isLatest } =
    attempt;
  const changes = el(
    "div",
    "column",
    facts(files.length ? files.join(", ") : "No file is changed."),
  );
  const node = folded(
    isLatest,
    [el("strong", "", title), agent && ` by ${agent} `, verdict && badge(verdict)],
    said && drawMarkdown(said),
    // The task shows the latest's own.
    !isLatest && cause && el("p", "bad words", describe(cause)),
    ...(isLatest ? [] : attempt.notes).map((note) => el("p", "words wait", reword(note))),
    ...attempt.checks.map(drawCheck),
    changes,
    undelivered.length > 0 &&
      facts(`Ignored or made by tools, so not delivered: ${undelivered.join(", ")}`),
  );
  // A diff is fetched when it is first looked at.
  const fetchChanges = async () => {
    /** @type {Promise<{changes: Change[]}>} */
    const diff = call("tasks.diff", { id: task, attempt: number });
    await diff.then(
      (result) => changes.replaceChildren(...result.changes.map(drawChange)),
      (error) => changes.append(el("p", "bad", explain(error))),
    );
  };
  if (files.length) node.addEventListener("toggle", fetchChanges, { once: true });
  node.className = "attempt";
  return node;
}
