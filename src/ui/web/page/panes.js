// Herdr's panes.

/** @typedef {{pane_id: string, terminal_id: string, workspace_id: string, label?: string, agent: string | null, agent_status: string, owned: boolean, cwd?: string}} Pane */
/** @typedef {{workspaces: {workspace_id: string, label: string}[], panes: Pane[]}} Layout */

/** @returns {View} */
function panesView() {
  const node = scrollable(el("div", "cards wide scroll"), "Panes");
  /** By terminal. @type {Map<string, HTMLElement>} */
  let screens = new Map();

  /** @param {Pane} pane */
  function drawPane({ pane_id, terminal_id, label, agent, agent_status, owned, cwd }) {
    const [which, name] = [{ pane: pane_id, terminal: terminal_id }, label ?? agent ?? "Shell"];
    const rename = async () => {
      const given = await ask(`A new name for ${name} (${pane_id})`, "Rename", label ?? "");
      if (given !== null) await call("panes.rename", { ...which, label: given }).then(refresh);
    };
    const close = async () => {
      const sure = await ask(
        `Close ${name} (${pane_id})? What runs in it will end.`,
        "Close the pane",
      );
      if (sure !== null) await call("panes.close", { ...which, confirm: true }).then(refresh);
    };
    return el(
      "div",
      "card",
      el("div", "line", el("strong", "", name), agent && badge(agent_status)),
      screens.get(terminal_id),
      el(
        "div",
        "actions",
        button("Rename", rename),
        button("Close", close),
        facts(pane_id, cwd ?? "", owned && "opened by the tower"),
      ),
    );
  }

  /** Each read costs Herdr time, so only the screens in sight are read. @param {Pane} pane */
  async function preview({ pane_id, terminal_id }) {
    const screen = screens.get(terminal_id);
    const box = screen?.getBoundingClientRect();
    if (!screen || !box || box.bottom < 0 || box.top > innerHeight) return;
    /** @type {Promise<{text: string}>} */
    const reading = call("panes.read", { pane: pane_id });
    const { text } = await reading.catch(() => ({ text: "" }));
    if (screen.textContent === text.trimEnd()) return;
    screen.textContent = text.trimEnd();
    screen.scrollTop = screen.scrollHeight;
  }

  async function fill() {
    /** @type {Promise<Layout>} */
    const listing = call("panes.list");
    const layout = await listing.catch((/** @type {Error} */ error) => error);
    if (layout instanceof Error) return show(node, [], drawPane, explain(layout));
    const { workspaces, panes } = layout;
    screens = new Map(
      panes.map(({ terminal_id, pane_id }) => [
        terminal_id,
        screens.get(terminal_id) ?? scrollable(el("pre", "screen"), `The screen of ${pane_id}`),
      ]),
    );
    // Herdr's own counters would have each card drawn anew with each key.
    const shown = panes.map(
      ({ pane_id, terminal_id, workspace_id, label, agent, agent_status, owned, cwd }) => ({
        pane_id,
        terminal_id,
        workspace_id,
        label,
        agent,
        agent_status,
        owned,
        cwd,
      }),
    );
    const items = workspaces.flatMap(({ workspace_id, label }) => [
      `${label} (${workspace_id})`,
      ...shown.filter((pane) => pane.workspace_id === workspace_id),
    ]);
    show(
      node,
      items,
      (item) => (typeof item === "string" ? el("h2", "", item) : drawPane(item)),
      "Herdr has no panes.",
    );
    await Promise.all(panes.map(preview));
  }
  const refresh = paced(fill, 0, () => {});
  return { node, hear: ({ type }) => ["all", "second"].includes(type) && refresh() };
}
