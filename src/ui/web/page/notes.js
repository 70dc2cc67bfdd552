// The notes that a project's agents share.

/** @typedef {{id: number, text: string, kind: string, tags: string[], author: string, created: string, global: boolean}} Note */

/** @returns {View} */
function notesView() {
  const [project, list, problem] = [
    projectChoice("notes project"),
    el("div", "column"),
    problemLine(),
  ];
  const search = Object.assign(el("input", ""), { type: "search" });
  let limit = 100;

  /** `cwd` is the project for which it was drawn. @param {Note & {cwd: string}} note */
  function drawNote({ id, text, kind, tags, author, created, global, cwd }) {
    const forget = async () => {
      if ((await ask(`Forget this note for good?\n\n${text}`, "Forget it")) === null) return;
      await call("memory.forget", { cwd, id }).then(refresh);
    };
    return el(
      "div",
      "card",
      el("p", "words", reveal(text)),
      el(
        "div",
        "actions",
        author !== "user" &&
          careful("Confirm", () => call("memory.confirm", { cwd, id }).then(refresh)),
        careful("Forget", forget),
        facts(
          kind,
          author === "user" ? "yours" : `by ${author}`,
          global && "for every project",
          ...tags,
          when(created),
        ),
      ),
    );
  }

  async function fill() {
    if (!project.value()) await project.fill();
    const [cwd, query] = [project.value(), search.value.trim() || undefined];
    /** @type {Promise<Note[]>} */
    const finding = call("memory.search", { cwd, query, limit });
    const notes = await finding.catch((error) => {
      list.replaceChildren();
      throw error;
    });
    more.hidden = notes.length < limit;
    const empty = query ? "No note has these words." : "This project has no notes yet.";
    show(
      list,
      notes.map((note) => ({ ...note, cwd })),
      drawNote,
      empty,
    );
  }
  const refresh = paced(fill, 50, problem.set);
  const more = button("Show older ones", () => {
    limit *= 2;
    refresh();
  });
  more.hidden = true;
  const tools = el("div", "choices", project.node, labelled("Search", search));
  tools.addEventListener("input", refresh);
  const { node: adding } = composer({
    key: "note",
    label: "Something that this project's agents should know",
    verb: "Add the note",
    send: (text) => call("memory.add", { cwd: project.value(), text }).then(refresh),
  });
  const meaning = facts("Confirm makes an agent's note your own, so that every agent gets it.");
  return {
    node: el(
      "div",
      "scroll",
      el("div", "column narrow", tools, adding, meaning, problem.node, list, more),
    ),
    hear({ type }) {
      if (type === "all") project.fill().then(refresh, () => {});
      if (type === "note") refresh();
    },
  };
}
