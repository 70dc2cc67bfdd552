// Buttons, the dialog, and what is said when an action fails.

/** How long a careful button has to stand still before it takes a click. */
const STEADY_MS = 700;

/** It stays until the next action. @param {string} text */
function tell(text) {
  Object.assign(byId("failure", HTMLElement), { textContent: text, hidden: !text });
}

/** @param {() => unknown} action */
async function attempt(action) {
  tell("");
  try {
    await action();
  } catch (error) {
    tell(explain(error));
  }
}

/**
 * @param {string} label @param {() => unknown} action
 * @param {(event: MouseEvent) => boolean} counts
 */
function button(label, action, classes = "", counts = () => true) {
  const node = el("button", classes, label);
  node.type = "button";
  node.addEventListener("click", async (event) => {
    // The second half of a double click would land on whatever has moved under the pointer.
    if (event.detail > 1 || node.ariaBusy || !counts(event)) return;
    node.ariaBusy = "true";
    await attempt(action);
    node.ariaBusy = null;
  });
  return node;
}

/** @type {WeakMap<Element, {place: string, since: number}>} */
const lastMoved = new WeakMap();

/** Whether a person has had time to see the button where it now is. @param {Element} node */
function isSteady(node) {
  const { x, y } = node.getBoundingClientRect();
  const place = [x, y, document.hidden, byId("dialog", HTMLDialogElement).open].join();
  const known = lastMoved.get(node);
  const since = known?.place === place ? known.since : performance.now();
  lastMoved.set(node, { place, since });
  const steady = performance.now() - since >= STEADY_MS;
  node.ariaDisabled = steady ? null : "true";
  return steady;
}

/**
 * For an action that is hard to take back. It ignores a click just after it has appeared or
 * moved, since that was meant for what stood there before.
 * @param {string} label @param {() => unknown} action
 */
function careful(label, action, classes = "") {
  const made = performance.now();
  let wasSteady = false;
  const node = button(label, action, `careful ${classes}`, (event) =>
    // A key goes to the button that has the focus, wherever that is.
    event.detail === 0 ? performance.now() - made >= STEADY_MS : wasSteady && isSteady(node),
  );
  node.ariaDisabled = "true";
  node.addEventListener("pointerdown", () => {
    wasSteady = isSteady(node);
    // Someone who goes on clicking has not looked yet.
    if (!wasSteady) lastMoved.delete(node);
  });
  return node;
}

function watchCarefulButtons() {
  const look = () => document.querySelectorAll(".careful").forEach(isSteady);
  setInterval(look, 50);
  document.addEventListener("visibilitychange", look);
}

/**
 * Asks in a dialog. With `value` it asks for words. Gives null when the user goes back.
 * @param {string} question @param {string} verb @param {string} [value]
 * @returns {Promise<string | null>}
 */
function ask(question, verb, value) {
  const [dialog, words] = [byId("dialog", HTMLDialogElement), byId("words", HTMLInputElement)];
  byId("question", HTMLElement).textContent = question;
  byId("accept", HTMLElement).textContent = verb;
  byId("decline", HTMLElement).onclick = () => dialog.close();
  words.hidden = value === undefined;
  words.value = value ?? "";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? words.value : null);
  });
}
