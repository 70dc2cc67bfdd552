// The questions that wait. They show above every view, whole, with their buttons at the end.

/**
 * @typedef {object} Question
 * @property {string} id
 * @property {string} origin
 * @property {string} session
 * @property {string} cwd
 * @property {string} headline
 * @property {string} title
 * @property {string | null} command
 * @property {string | null} folder
 * @property {string[]} paths
 * @property {Change[]} changes
 * @property {string} detail
 * @property {boolean} is_cut
 * @property {string} expires
 */

const FAILED_TURN = "a turn that has failed";

/** @type {Question[]} */
let waitingQuestions = [];
/** By the question's id. @type {Map<string, Notification>} */
const notifications = new Map();

/** @param {Question} question */
function drawQuestion(question) {
  const { id, session, headline, title, command, changes, detail, expires, is_cut } = question;
  const answer = (/** @type {boolean} */ allow) => () => call("approvals.answer", { id, allow });
  const paths = question.paths.filter((path) => !changes.some((change) => change.path === path));
  const [yes, no] = question.origin === FAILED_TURN ? ["Go on", "Stop"] : ["Allow once", "Deny"];
  const folder = question.folder ?? question.cwd;
  return el(
    "div",
    "card",
    el("h2", "words", reveal(headline)),
    !headline.includes(title) &&
      ![command, ...question.paths].includes(title) &&
      el("div", "faint words", reveal(title)),
    command && el("pre", "", reveal(command)),
    paths.length > 0 && el("pre", "", reveal(paths.join("\n"))),
    ...changes.map(drawChange),
    !changes.length && !["", "{}"].includes(detail) && el("pre", "", reveal(detail)),
    is_cut && el("p", "bad", "This is over 1 MiB, so its middle is not shown."),
    el(
      "div",
      "actions",
      careful(is_cut ? "Allow, with what is not shown" : yes, answer(true), "primary"),
      careful(no, answer(false)),
      session && link(`#sessions/${session}`, "Session"),
      facts(`in ${reveal(folder)}`, expires && `denied if not answered by ${when(expires)}`),
    ),
  );
}

/** For a question that comes while the page is not being looked at. @param {Question} question */
function notify({ id, headline, cwd }) {
  if (document.hasFocus() || globalThis.Notification?.permission !== "granted") return;
  const notification = new Notification(headline, { body: `in ${lastPart(cwd)}`, tag: id });
  notification.onclick = () => window.focus();
  notifications.set(id, notification);
}

/** @param {Question[]} questions */
function showApprovals(questions) {
  const isIn = (/** @type {Question[]} */ all, /** @type {string} */ id) =>
    all.some((question) => question.id === id);
  for (const [id, notification] of notifications) {
    if (isIn(questions, id)) continue;
    notification.close();
    notifications.delete(id);
  }
  const fresh = questions.filter(({ id }) => !isIn(waitingQuestions, id));
  waitingQuestions = questions;
  const region = byId("approvals", HTMLElement);
  const hadFocus = region.contains(document.activeElement);
  show(region, questions, drawQuestion);
  if (hadFocus && !questions.length) byId("view", HTMLElement).focus();
  const waits = questions.length ? `${count(questions.length, "question")} to answer` : "";
  byId("announcement", HTMLElement).textContent = waits;
  document.title = questions.length ? `(${questions.length}) Tower` : "Tower";
  fresh.forEach(notify);
}

function offerNotifications() {
  const offer = button("Notify me of questions", async () => {
    if ((await Notification.requestPermission()) === "denied")
      tell("This browser blocks the page's notifications. Allow them in its site settings.");
    offer.hidden = Notification.permission === "granted";
  });
  offer.hidden = (globalThis.Notification?.permission ?? "granted") === "granted";
  byId("link", HTMLElement).before(offer);
}
