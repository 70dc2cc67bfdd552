// A session's prompts that wait for their turn, and those that went wrong with nobody watching.

/** @typedef {{number: number, text: string}} WaitingPrompt */
/** @typedef {{key: number, text: string, error: string}} FailedPrompt */

/**
 * @param {string} id The session's.
 * @param {(texts: string[]) => void} putBack Into the box, so that no text is lost.
 */
function queueOf(id, putBack) {
  const [waiting, failed, problem] = [el("div", "column"), el("div", "column"), problemLine()];

  /** Without a number, all. Says how many have left the queue. @param {number} [prompt] */
  async function withdraw(prompt) {
    /** @type {{withdrawn: WaitingPrompt[]}} */
    const { withdrawn } = await call("sessions.withdraw", { id, prompt });
    putBack(withdrawn.map(({ text }) => text));
    refresh();
    return withdrawn.length;
  }

  /** @param {string} state @param {string} text @param {HTMLElement[]} buttons */
  const row = (state, text, ...buttons) =>
    el("div", "line", badge(state), el("span", "brief", text.slice(0, 500)), ...buttons);

  /** @param {WaitingPrompt} prompt */
  const drawWaiting = ({ number, text }) =>
    row(
      "queued",
      text,
      button("Withdraw", async () => {
        if (!(await withdraw(number))) tell("That prompt has begun. Cancel the turn to stop it.");
      }),
    );

  /** @param {FailedPrompt} prompt */
  function drawFailed({ key, text, error }) {
    const dismiss = () => call("sessions.dismiss", { key }).then(refresh);
    const again = button("Edit again", () => dismiss().then(() => putBack([text])));
    return el(
      "div",
      "",
      row("failed", text, again, careful("Dismiss", dismiss)),
      el("div", "faint words", reword(error)),
    );
  }

  async function fill() {
    /** @type {{waiting: WaitingPrompt[], failed: FailedPrompt[]}} */
    const queue = await call("sessions.queue", { id });
    show(waiting, queue.waiting, drawWaiting);
    show(failed, queue.failed, drawFailed);
  }
  const refresh = paced(fill, LIST_PAUSE_MS, problem.set);
  return { node: el("div", "queue", problem.node, failed, waiting), refresh, withdraw };
}
