// The permission requests that wait. They show above every view.

/**
 * @typedef {object} Question
 * @property {string} id
 * @property {string} origin
 * @property {string} session
 * @property {string} agent
 * @property {string} cwd
 * @property {string} title
 * @property {string | null} command
 * @property {string[]} paths
 * @property {string} detail
 * @property {string} expires
 */

/** The sessions that have a question waiting. @type {string[]} */
let waitingSessions = [];

/** Characters that hide or reorder text would show something other than what runs. @param {string} text */
function reveal(text) {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`,
  );
}

/** @param {Question} question */
function drawQuestion({ id, origin, session, agent, cwd, title, command, paths, detail, expires }) {
  const answer = (/** @type {boolean} */ allow) => () => call("approvals.answer", { id, allow });
  const subjects = [command, ...paths].filter((own) => own && !title.includes(own));
  return el(
    "div",
    "card",
    el("div", "words", el("strong", "", `${agent} asks: `), reveal(title)),
    subjects.length > 0 && el("pre", "", reveal(subjects.join("\n"))),
    detail && diffOf(reveal(detail)),
    el(
      "div",
      "actions",
      button("Allow once", answer(true), "primary"),
      button("Deny", answer(false)),
      link(`#sessions/${session}`, "Session"),
      facts(`for ${origin} in ${cwd}`, `until ${when(expires)}`),
    ),
  );
}

/** @param {Question[]} questions */
function showApprovals(questions) {
  show(byId("approvals", HTMLElement), questions, drawQuestion);
  waitingSessions = questions.map((question) => question.session);
  document.title = questions.length ? `(${questions.length}) Tower` : "Tower";
}
