// Building the page. Text only ever becomes text nodes.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} classes
 * @param {Child[]} children
 */
function el(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  for (const child of children) if (child) node.append(child);
  return node;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
function byId(id, kind) {
  const node = document.getElementById(id);
  if (!(node instanceof kind)) throw new Error(`the page lacks #${id}`);
  return node;
}

/** It stays until the next action. @param {unknown} error */
function showFailure(error) {
  const failure = byId("failure", HTMLElement);
  failure.textContent = error instanceof Error ? error.message : String(error);
  failure.hidden = false;
}

/** @param {() => unknown} action */
async function attempt(action) {
  byId("failure", HTMLElement).hidden = true;
  try {
    await action();
  } catch (error) {
    showFailure(error);
  }
}

/** @param {string} label @param {() => unknown} action */
function button(label, action, classes = "") {
  const node = el("button", classes, label);
  node.type = "button";
  // The second half of a double click would land on whatever has moved under the pointer.
  node.addEventListener("click", (event) => event.detail < 2 && attempt(action));
  return node;
}

/** @param {string} href @param {Child[]} children */
function link(href, ...children) {
  const node = el("a", "", ...children);
  node.href = href;
  return node;
}

/** @type {Record<string, string[]>} */
const TONES = {
  good: [
    "live",
    "ready",
    "verified",
    "passing",
    "completed",
    "passed",
    "done",
    "running",
    "working",
    "applied",
  ],
  wait: [
    "waiting",
    "resting",
    "blocked",
    "needs_review",
    "unverified",
    "needs_sign_in",
    "interrupted",
  ],
  bad: ["disconnected", "signed_out", "failed", "broken", "cut_off", "not_installed"],
};

/** @param {string} word */
function badge(word) {
  const tone = Object.keys(TONES).find((own) => TONES[own]?.includes(word));
  return el("span", `badge ${tone ?? ""}`, word.replaceAll("_", " "));
}

const CLOCK = new Intl.DateTimeFormat([], {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

/** @param {string} time */
function when(time) {
  return CLOCK.format(new Date(time));
}

/** @param {(string | null | false)[]} parts */
function facts(...parts) {
  return el("div", "faint", parts.filter(Boolean).join(" · "));
}

/** @param {number} number @param {string} noun */
function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} text */
function diffOf(text) {
  const runs = text.match(/(?:^\+.*\n?)+|(?:^-.*\n?)+|(?:^(?![+-]).*\n?)+/gm) ?? [];
  const tone = (/** @type {string} */ run) =>
    ({ "+": "added", "-": "removed" })[run.charAt(0)] ?? "";
  return el(
    "pre",
    "",
    ...runs.slice(0, 5000).map((run) => el("span", tone(run), run)),
    runs.slice(5000).join(""),
  );
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Makes the children those of `items`. An unchanged one stays, with its focus and selection.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} draw
 */
function show(parent, items, draw, empty = "") {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const old = new Map([...parent.children].map((node) => [drawnFrom.get(node), node]));
  const nodes = items.map((item) => {
    const source = JSON.stringify(item);
    const node = old.get(source) ?? draw(item);
    drawnFrom.set(node, source);
    return node;
  });
  if (empty && !nodes.length) nodes.push(el("p", "empty", empty));
  const kept = new Set(nodes);
  for (const node of [...parent.children]) if (!kept.has(node)) node.remove();
  nodes.forEach((node, at) => {
    if (parent.children[at] !== node) parent.insertBefore(node, parent.children[at] ?? null);
  });
  if (focused instanceof HTMLAnchorElement && focused !== document.activeElement) {
    [...parent.querySelectorAll("a")].find((own) => own.href === focused.href)?.focus();
  }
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

/**
 * @typedef {object} View
 * @property {HTMLElement} node
 * @property {string[]} follows The types of event after which it is refreshed.
 * @property {(id: string) => Promise<void>} refresh `id` is what the address has chosen.
 */

/**
 * A list beside the chosen item. At a phone's width only one of them shows.
 * @param {string} name
 */
function splitView(name) {
  const [rows, detail] = [el("div", ""), el("div", "detail")];
  const back = link(`#${name}`, `‹ All ${name}`);
  back.className = "back";
  const view = {
    limit: 50,
    node: el("div", "split"),
    /** @param {string} id @param {string[][]} items Each is its id, title, state and facts. @param {string} empty */
    list(id, items, empty) {
      view.node.classList.toggle("open", id !== "");
      more.hidden = items.length < view.limit;
      show(
        rows,
        items,
        ([own, title, state, ...rest]) =>
          link(
            `#${name}/${own}`,
            el("div", "line", el("strong", "", title), badge(state ?? "")),
            facts(...rest),
          ),
        empty,
      );
      for (const row of rows.querySelectorAll("a"))
        row.ariaCurrent = row.hash === `#${name}/${id}` ? "true" : null;
    },
    /** @param {HTMLElement[]} parts */
    detail(...parts) {
      if (parts[0] !== detail.children[1]) detail.replaceChildren(back, ...parts);
    },
  };
  const more = button("Show older ones", () => {
    view.limit *= 2;
    refresh();
  });
  view.node.append(el("div", "list", rows, more), detail);
  return view;
}
