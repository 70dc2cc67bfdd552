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

/** @param {string} href @param {Child[]} children */
function link(href, ...children) {
  const node = el("a", "", ...children);
  node.href = href;
  return node;
}

/** @type {Record<string, string[]>} */
const TONES = {
  good: "live ready verified passing completed passed done running working applied".split(" "),
  wait: "waiting resting blocked needs_review unverified needs_sign_in interrupted expired".split(
    " ",
  ),
  bad: "disconnected signed_out failed broken cut_off not_installed denied".split(" "),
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

/** @param {(string | null | undefined | false)[]} parts */
function facts(...parts) {
  return el("div", "faint", parts.filter(Boolean).join(" · "));
}

/** @param {number} number @param {string} noun */
function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** A project's name. @param {string} path */
function lastPart(path) {
  return path.split("/").findLast(Boolean) ?? path;
}

/** @param {string} text @param {HTMLElement} control */
function labelled(text, control) {
  return el("label", "", el("span", "faint", text), control);
}

/** A part that opens on request. @param {boolean} isOpen @param {Child[]} title @param {Child[]} parts */
function folded(isOpen, title, ...parts) {
  const node = el("details", "", el("summary", "", ...title), el("div", "column", ...parts));
  node.open = isOpen;
  return node;
}

/** Lets the keyboard scroll it. @template {HTMLElement} T @param {T} node @param {string} name */
function scrollable(node, name, role = "region") {
  return Object.assign(node, { tabIndex: 0, role, ariaLabel: name });
}

/** Makes these the children, and moves none that is in its place. @param {HTMLElement} parent @param {Element[]} nodes */
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const node of [...parent.children]) if (!wanted.has(node)) node.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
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
    old.delete(source);
    drawnFrom.set(node, source);
    return node;
  });
  if (empty && !nodes.length) nodes.push(el("p", "empty", empty));
  arrange(parent, nodes);
  if (!focused || focused === document.activeElement) return;
  // The focus never passes to another button, which a second key press would then hit.
  const sameLink = [...parent.querySelectorAll("a")].find(
    (one) => focused instanceof HTMLAnchorElement && one.href === focused.href,
  );
  const next = sameLink ?? parent.closest("[tabindex]");
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
}
