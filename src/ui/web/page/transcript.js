// One session's transcript. Only its end is in the document, so a long one costs no more to show.

/** @typedef {{type: string, id?: string | null, name?: string | null, status?: string | null, text: string | null}} Item */
/** @typedef {{key: number, items: Item[]}} Batch */
/** @typedef {{session: Session, batches: Batch[], more: boolean}} Page */
/** @typedef {Item & {node?: HTMLElement}} Block */

const SHOWN_BLOCKS = 200;
/** A longer text goes on in a new block, so that a chunk lays out only the last. */
const BLOCK_LENGTH = 8000;

/** @param {Block} block */
function drawBlock({ type, name, status, text }) {
  if (type === "agent")
    return el("div", "faint", el("strong", "", name), text && ` was chosen: ${text}`);
  if (type === "end") return el("div", "bad words", text ?? `The turn stopped early: ${status}`);
  if (type !== "tool") return el("div", `${type} words`, text);
  const line = [badge(status ?? "pending"), ` ${name ?? "a tool call"}`];
  return text
    ? el("details", "tool", el("summary", "", ...line), el("pre", "", text))
    : el("div", "tool", ...line);
}

class Transcript {
  /** @type {Batch[]} */
  batches = [];
  /** @type {Block[]} */
  blocks = [];
  /** @type {Map<string, Block>} */
  tools = new Map();
  /** The first block that is in the document. */
  first = 0;
  hasEarlier = false;
  /** The reader is at the end, and stays there as it grows. */
  follows = true;
  earlier = button("Show earlier", () => this.showEarlier());
  node = el("div", "transcript stack scroll", this.earlier);

  /** @param {string} id */
  constructor(id) {
    this.id = id;
    this.node.tabIndex = 0;
    this.node.role = "log";
    let before = 0;
    this.node.addEventListener("scroll", () => {
      const { scrollHeight, scrollTop, clientHeight } = this.node;
      this.follows =
        scrollHeight - scrollTop - clientHeight < 40 || (this.follows && scrollTop >= before);
      before = scrollTop;
    });
    new ResizeObserver(() => this.keepToEnd()).observe(this.node);
  }

  keepToEnd() {
    if (this.follows) this.node.scrollTop = this.node.scrollHeight;
  }

  /** Fetches what is new, and gives the session as it now is. */
  async update() {
    const after = this.batches.at(-1)?.key;
    /** @type {Page} */
    const page = await call("sessions.transcript", { id: this.id, after });
    if (!page.batches.length) return page.session;
    if (after === undefined) this.hasEarlier = page.more;
    else if (page.more) refresh();
    this.batches.push(...page.batches);
    for (const batch of page.batches) for (const item of batch.items) this.take(item);
    // A reader who has scrolled up keeps their place, unless a flood has left it far behind.
    this.draw(Math.max(this.first, this.blocks.length - (this.follows ? 1 : 25) * SHOWN_BLOCKS));
    this.keepToEnd();
    return page.session;
  }

  /** @param {Item} item */
  take(item) {
    const [last, tool] = [
      this.blocks.at(-1),
      item.type === "tool" ? this.tools.get(item.id ?? "") : undefined,
    ];
    const isSameText =
      ["text", "thought"].includes(item.type) && last?.type === item.type && last.id === item.id;
    if (
      isSameText &&
      last.text &&
      (last.text.length < BLOCK_LENGTH || !last.text.endsWith("\n")) &&
      last.text.length < 4 * BLOCK_LENGTH
    ) {
      last.text += item.text;
      last.node?.append(item.text ?? "");
    } else if (tool) {
      Object.assign(tool, {
        name: item.name ?? tool.name,
        status: item.status ?? tool.status,
        text: item.text || tool.text,
      });
      const old = tool.node;
      if (old) tool.node = drawBlock(tool);
      old?.replaceWith(tool.node ?? "");
    } else if (item.type !== "end" || item.status !== "end_turn") {
      const block = { ...item };
      if (item.type === "prompt") this.tools.clear();
      if (item.type === "tool") this.tools.set(item.id ?? "", block);
      this.blocks.push(block);
    }
  }

  /** Has the blocks from `first` on in the document. @param {number} first */
  draw(first) {
    for (const block of this.blocks.slice(this.first, first)) {
      block.node?.remove();
      block.node = undefined;
    }
    /** @type {HTMLElement} */
    let before = this.earlier;
    for (const block of this.blocks.slice(first)) {
      if (!block.node) {
        block.node = drawBlock(block);
        before.after(block.node);
      }
      before = block.node;
    }
    this.first = first;
    this.earlier.hidden = first === 0 && !this.hasEarlier;
  }

  async showEarlier() {
    this.follows = false;
    const fromEnd = this.node.scrollHeight - this.node.scrollTop;
    if (this.first === 0) {
      /** @type {Page} */
      const page = await call("sessions.transcript", { id: this.id, before: this.batches[0]?.key });
      if (page.batches[0]?.key === this.batches[0]?.key) return;
      const shown = this.blocks.length;
      this.node.replaceChildren(this.earlier);
      Object.assign(this, {
        batches: [...page.batches, ...this.batches],
        blocks: [],
        hasEarlier: page.more,
      });
      this.tools.clear();
      for (const batch of this.batches) for (const item of batch.items) this.take(item);
      this.first = Math.max(0, this.blocks.length - shown);
    }
    this.draw(Math.max(0, this.first - SHOWN_BLOCKS));
    this.node.scrollTop = this.node.scrollHeight - fromEnd;
  }
}
