// A view with a list beside the chosen item.

/**
 * @typedef {object} View
 * @property {HTMLElement} node
 * @property {(id: string) => void} [choose] `id` is what the address names.
 * @property {(event: LiveEvent) => void} hear The type `all` means that anything may have changed.
 */

/**
 * One item, with nodes of its own. Another item gets new ones, so that neither a late answer nor
 * a failure can leave one item's buttons under another's name.
 * @typedef {object} Detail
 * @property {HTMLElement[]} parts
 * @property {(event: LiveEvent) => void} hear
 */

/** @typedef {{id: string, title: string, states: (string | null | false)[], facts: (string | null | undefined)[], line?: string}} Row */

const LIST_PAUSE_MS = 200;

/** A line for what keeps a part from being current, and the function that sets it. */
function problemLine() {
  const node = Object.assign(el("p", "banner"), { role: "alert", hidden: true });
  /** @param {string} text */
  const set = (text) => {
    if (node.textContent !== text) Object.assign(node, { textContent: text, hidden: !text });
  };
  return { node, set };
}

/**
 * At a phone's width only the list or the item shows.
 * @param {object} kind
 * @param {string} kind.name
 * @param {string[]} kind.follows The types of event that change the list.
 * @param {HTMLElement} kind.tools What stands above the list.
 * @param {(limit: number) => Promise<Row[]>} kind.rows
 * @param {() => string} kind.empty
 * @param {string} kind.hint For when nothing is chosen.
 * @param {(id: string) => Detail} kind.open
 * @returns {View}
 */
function splitView({ name, follows, tools, rows, empty, hint, open }) {
  const [list, problem] = [el("div", ""), problemLine()];
  const detail = Object.assign(el("div", "detail"), { tabIndex: -1 });
  const back = Object.assign(link(`#${name}`, `‹ All ${name}`), { className: "back" });
  /** @type {{id: string, detail?: Detail} | undefined} */
  let chosen;
  let limit = 50;

  /** @param {Row} row */
  const drawRow = ({ id, title, states, facts: rest, line }) =>
    link(
      `#${name}/${id}`,
      el("div", "line", el("strong", "", title), ...states.map((state) => state && badge(state))),
      line && el("div", "found", line),
      facts(...rest),
    );
  const markChosen = () => {
    for (const row of list.querySelectorAll("a"))
      row.ariaCurrent = chosen?.id && row.hash.startsWith(`#${name}/${chosen.id}`) ? "true" : null;
  };
  const fill = async () => {
    const all = await rows(limit);
    more.hidden = all.length < limit;
    show(list, all, drawRow, empty());
    markChosen();
  };
  const refresh = paced(fill, LIST_PAUSE_MS, problem.set);
  const more = button("Show older ones", () => {
    limit *= 2;
    refresh();
  });
  more.hidden = true;
  tools.addEventListener("input", refresh);
  const node = el("div", "split", el("div", "list", tools, problem.node, list, more), detail);

  return {
    node,
    choose(id) {
      if (chosen?.id === id) return;
      const wasInList = list.contains(document.activeElement);
      chosen = { id, detail: id ? open(id) : undefined };
      node.classList.toggle("open", id !== "");
      detail.replaceChildren(back, ...(chosen.detail?.parts ?? [el("p", "empty", hint)]));
      if (id && wasInList) detail.focus();
      markChosen();
    },
    hear(event) {
      chosen?.detail?.hear(event);
      if (event.type === "all" || follows.includes(event.type)) refresh();
    },
  };
}
