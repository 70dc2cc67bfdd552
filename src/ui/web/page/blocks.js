// A transcript's items, joined into the blocks that a reader sees, and how each is drawn.

/**
 * @typedef {object} Item
 * @property {string} type
 * @property {string | null} [id]
 * @property {string | null} [name]
 * @property {string | null} [status]
 * @property {string | null} [text]
 * @property {string | null} [command]
 * @property {Content[]} [content]
 * @property {[string, string][]} [steps]
 */

/**
 * @typedef {object} Drawn
 * @property {HTMLElement} [node]
 * @property {boolean} [isStale] It has changed since it was drawn.
 * @property {string} [refusal] Of a tool call: `denied` or `expired`.
 * @property {number} [settledTo] Of a message: how much of its text is drawn for good.
 * @property {Node[]} [lastNodes] Of a message: what the rest of it is drawn as.
 */

/** @typedef {Item & Drawn} Block */

/** Past `MARKDOWN_LIMIT` a message goes on as plain text, in blocks of this length. */
const PLAIN_LENGTH = 16_000;
const OUTPUT_KEPT = 256_000;

/** By a turn's stop reason. @type {Record<string, string>} */
const ENDINGS = {
  cancelled: "The turn was cancelled.",
  cut_off: "The turn was cut off: the tower that ran it ended first.",
  max_tokens: "The answer was cut short by the agent's token limit.",
  max_turn_requests: "The turn was cut short by the agent's limit on steps.",
  refusal: "The agent refused to go on.",
};

class Blocks {
  /** @type {Block[]} */
  all = [];
  /** Those of the present turn. @type {Map<string, Block>} */
  tools = new Map();
  /** @type {Block | undefined} */
  plan;
  isInTurn = false;

  /** @param {Item} item */
  take(item) {
    if (item.type === "prompt" && this.isInTurn) this.end({ type: "end", status: "cut_off" });
    if (item.type === "end") return this.end(item);
    this.isInTurn ||= item.type !== "note";
    if (["text", "thought"].includes(item.type)) return this.write(item);
    if (["tool", "refusal"].includes(item.type)) return this.updateTool(item);
    if (item.type === "plan" && this.plan)
      return void Object.assign(this.plan, item, { isStale: true });
    this.all.push({ ...item });
    if (item.type === "plan") this.plan = this.all.at(-1);
  }

  /** @param {Item} item */
  end(item) {
    for (const tool of this.tools.values()) {
      if (["completed", "failed"].includes(tool.status ?? "")) continue;
      tool.status = ["cancelled", "cut_off"].includes(item.status ?? "")
        ? item.status
        : "not_finished";
      tool.isStale = true;
    }
    if (item.text || item.status !== "end_turn") this.all.push({ ...item });
    Object.assign(this, { tools: new Map(), plan: undefined, isInTurn: false });
  }

  /** @param {Item} item */
  write({ type, id, text }) {
    for (let rest = text ?? ""; rest; ) {
      let last = this.all.at(-1);
      const goesOn =
        last?.id === id && (last?.type === type || (last?.type === "plain" && type === "text"));
      const room = (/** @type {Block} */ block) =>
        (block.type === "text" ? MARKDOWN_LIMIT : PLAIN_LENGTH) - (block.text?.length ?? 0);
      if (!last || !goesOn || room(last) < 2) {
        last = { type: goesOn && type === "text" ? "plain" : type, id, text: "" };
        this.all.push(last);
      }
      // A character of two code units stays whole.
      const taken = rest.slice(0, room(last)).replace(/[\ud800-\udbff]$/, "") || rest;
      Object.assign(last, { text: last.text + taken, isStale: true });
      rest = rest.slice(taken.length);
    }
  }

  /** @param {Item} item */
  updateTool({ type, id, name, status, command, text, content = [] }) {
    const tool = this.tools.get(id ?? "") ?? { type: "tool" };
    if (!this.tools.has(id ?? "")) this.all.push(tool);
    this.tools.set(id ?? "", tool);
    tool.isStale = true;
    if (type === "refusal") {
      tool.name ??= name;
      // The denial that follows an expiry says less.
      tool.refusal ??= status ?? undefined;
      return;
    }
    Object.assign(tool, {
      name: name ?? tool.name,
      status: status ?? tool.status,
      command: command ?? tool.command,
    });
    // Agents end an edit with a line of text alone, which does not take its changes back.
    const newest = (/** @type {(part: Content) => boolean} */ fits) =>
      (content.some(fits) ? content : (tool.content ?? [])).filter(fits);
    tool.content = [
      ...newest((part) => part.type === "change"),
      ...newest((part) => part.type !== "change"),
    ];
    tool.text = (tool.text ?? "") + (text ?? "");
    if (tool.text.length > 2 * OUTPUT_KEPT)
      tool.text = `[earlier output is left out]\n${tool.text.slice(-OUTPUT_KEPT)}`;
  }
}

/** @param {Block} tool */
function drawTool({ name, status, refusal, command, text, content = [], node }) {
  const title = [badge(refusal ?? status ?? "pending"), ` ${name ?? "a tool call"}`];
  // An agent that has streamed the output repeats it at the end.
  const parts = content.filter((part) => part.type !== "text" || !text?.includes(part.text));
  const inside = [
    command && !name?.includes(command) && el("pre", "", reveal(command)),
    text && el("pre", "", text),
    ...parts.map(drawContent),
  ];
  if (!inside.some(Boolean)) return el("div", "tool", ...title);
  const isWorthSeeing = !refusal && content.some((part) => part.type !== "text");
  const isOpen = node instanceof HTMLDetailsElement ? node.open : isWorthSeeing;
  return Object.assign(folded(isOpen, title, ...inside), { className: "tool" });
}

/** For all but a message in Markdown, which `growMessage` draws. @param {Block} block */
function drawBlock(block) {
  const { type, name, status, text, content = [], steps = [] } = block;
  switch (type) {
    case "tool":
      return drawTool(block);
    case "agent":
      return el("div", "faint", el("strong", "", name), text && ` was chosen: ${reword(text)}`);
    case "note":
      return el("div", "note words", reword(text ?? ""));
    case "plan":
      return el(
        "div",
        "plan",
        ...steps.map(([state, step]) => el("div", "", badge(state), ` ${step}`)),
      );
    case "attachment":
      return el("div", "column", ...content.map(drawContent));
    case "end":
      return text
        ? el("div", "end bad words", `The turn failed: ${reword(text)}`)
        : el("div", "end wait", ENDINGS[status ?? ""] ?? `The turn stopped early: ${status}`);
    default:
      return el("div", `${type} words`, text, ...content.map(drawContent));
  }
}

/** Draws the part of a message that was parsed, in place of its last blocks. @param {Block} block @param {Parsed} parsed */
function growMessage(block, { settled, last, rest }) {
  const node = block.node ?? el("div", "text markdown");
  for (const old of block.lastNodes ?? []) old.parentNode?.removeChild(old);
  block.lastNodes = last.map(drawMarkup);
  for (const child of [...settled.map(drawMarkup), ...block.lastNodes]) node.append(child);
  block.settledTo = (block.text?.length ?? 0) - rest.length;
  return node;
}
