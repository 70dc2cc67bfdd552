// One session's transcript. Only a stretch of it is in the document, so a long one costs no more to show.

/** @typedef {{key: number, items: Item[]}} Batch */
/** @typedef {{session: Session, context: [number, number] | null, batches: Batch[], more: boolean}} Page */
/** @typedef {"start" | "end" | "earlier" | "later"} Move */

const SHOWN_BLOCKS = 200;
/** How many more pages are fetched so that a message is drawn from its start. */
const PAGES_BACK = 4;

class Transcript {
  /** Those that have been fetched, with no gap. @type {Batch[]} */
  batches = [];
  blocks = new Blocks();
  /** The blocks from `first` to before `end` are in the document. */
  first = 0;
  end = Infinity;
  /** The store has batches before those that have been fetched. */
  hasEarlier = false;
  /** The reader is at the end, and stays there as it grows. */
  follows = true;
  /** @type {Move | undefined} */
  move = "end";
  earlier = button("Show earlier", () => this.go("earlier"));
  later = button("Show later", () => this.go("later"));
  shown = el("div", "column");
  node = scrollable(
    el("div", "transcript stack scroll", this.earlier, this.shown, this.later),
    "Transcript",
    "log",
  );

  /** @param {string} id @param {() => void} refresh It has `update` called, one call at a time. */
  constructor(id, refresh) {
    this.id = id;
    this.refresh = refresh;
    this.earlier.hidden = this.later.hidden = true;
    let before = 0;
    this.node.addEventListener("scroll", () => {
      const { scrollHeight, scrollTop, clientHeight } = this.node;
      const isAtEnd = scrollHeight - scrollTop - clientHeight < 40;
      this.follows = this.end === Infinity && (isAtEnd || (this.follows && scrollTop >= before));
      before = scrollTop;
    });
    const resizes = new ResizeObserver(() => this.keepToEnd());
    for (const part of [this.node, this.shown]) resizes.observe(part);
    // Whoever opens a tool call wants to read it from its top.
    this.node.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("summary")) this.follows = false;
    });
  }

  /** @param {Move} move */
  go(move) {
    this.move = move;
    this.refresh();
  }

  keepToEnd() {
    if (this.follows) this.node.scrollTop = this.node.scrollHeight;
  }

  /** @param {{before?: number, after?: number}} place @returns {Promise<Page>} */
  fetch(place) {
    return call("sessions.transcript", { id: this.id, ...place });
  }

  /** Makes the move that was asked for, or else fetches what is new. Gives the last page fetched. */
  async update() {
    const move = this.move;
    const fromEnd = this.node.scrollHeight - this.node.scrollTop;
    const page = await (move ? this.moves[move]() : this.fetchNew());
    if (this.move === move) this.move = undefined;
    if (
      page.session.state === "cut_off" &&
      this.blocks.isInTurn &&
      this.end === Infinity &&
      !page.more
    )
      this.blocks.take({ type: "end", status: "cut_off" });
    // A reader who has scrolled up keeps their place, unless a flood has left it far behind.
    const kept = (this.follows ? 1 : 25) * SHOWN_BLOCKS;
    await this.draw(Math.max(this.first, Math.min(this.end, this.blocks.all.length) - kept));
    if (move === "start") this.node.scrollTop = 0;
    if (move === "earlier") this.node.scrollTop = this.node.scrollHeight - fromEnd;
    this.keepToEnd();
    return page;
  }

  /** @type {Record<Move, () => Promise<Page>>} */
  moves = {
    start: async () => {
      const page = await this.fetch({ after: 0 });
      this.restart(page.batches, false);
      const isAll = !page.more && this.blocks.all.length <= SHOWN_BLOCKS;
      Object.assign(this, {
        follows: false,
        end: isAll ? Infinity : Math.min(SHOWN_BLOCKS, this.blocks.all.length),
      });
      return page;
    },
    end: async () => {
      const page = await this.fetchBack();
      this.restart(page.batches, page.more);
      Object.assign(this, { follows: true, end: Infinity });
      return { ...page, more: false };
    },
    earlier: async () => {
      this.follows = false;
      if (this.first === 0) {
        const [page, known] = [await this.fetchBack(this.batches[0]?.key), this.blocks.all.length];
        this.restart([...page.batches, ...this.batches], page.more);
        this.first = Math.max(0, this.blocks.all.length - known);
        this.end += this.first;
      }
      this.first = Math.max(0, this.first - SHOWN_BLOCKS);
      return this.fetchNew();
    },
    later: async () => {
      const page = await this.fetch({ after: this.batches.at(-1)?.key ?? 0 });
      this.add(page.batches);
      const known = this.blocks.all.length;
      const isAll = !page.more && this.end + SHOWN_BLOCKS >= known;
      this.end = isAll ? Infinity : Math.min(this.end + SHOWN_BLOCKS, known);
      return page;
    },
  };

  async fetchNew() {
    // A reader at an earlier place needs only the session's state.
    if (this.end !== Infinity) return this.fetch({ before: 0 });
    const page = await this.fetch({ after: this.batches.at(-1)?.key ?? 0 });
    this.add(page.batches);
    if (page.more) this.refresh();
    return page;
  }

  /** @param {number} [before] */
  async fetchBack(before) {
    let page = await this.fetch({ before });
    const startsInShownMessage = () => {
      const blocks = new Blocks();
      for (const item of page.batches.flatMap((batch) => batch.items)) blocks.take(item);
      return blocks.all[0]?.type === "text" && blocks.all.length < SHOWN_BLOCKS;
    };
    for (let left = PAGES_BACK; left && page.more && startsInShownMessage(); left--) {
      const earlier = await this.fetch({ before: page.batches[0]?.key });
      page = { ...earlier, batches: [...earlier.batches, ...page.batches] };
    }
    return page;
  }

  /** @param {Batch[]} batches @param {boolean} hasEarlier */
  restart(batches, hasEarlier) {
    Object.assign(this, { batches: [], blocks: new Blocks(), first: 0, hasEarlier });
    this.add(batches);
  }

  /** @param {Batch[]} batches */
  add(batches) {
    for (const batch of batches) {
      this.batches.push(batch);
      for (const item of batch.items) this.blocks.take(item);
    }
  }

  /** Has the blocks from `first` on in the document, each as it now is. @param {number} first */
  async draw(first) {
    for (const block of this.blocks.all.slice(this.first, first))
      Object.assign(block, { node: undefined, settledTo: 0, lastNodes: [] });
    this.first = first;
    const blocks = this.blocks.all.slice(first, this.end);
    const due = blocks.filter((block) => block.isStale || !block.node);
    const messages = due.filter((block) => block.type === "text");
    const parsed = await parseAll(
      messages.map(({ text, settledTo }) => text?.slice(settledTo) ?? ""),
    );
    for (const block of due) {
      const part = block.type === "text" ? parsed.shift() : undefined;
      Object.assign(block, {
        node: part ? growMessage(block, part) : drawBlock(block),
        isStale: false,
      });
    }
    arrange(
      this.shown,
      blocks.flatMap((block) => block.node ?? []),
    );
    this.earlier.hidden = first === 0 && !this.hasEarlier;
    this.later.hidden = this.end === Infinity;
  }
}
