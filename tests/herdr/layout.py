"""Methods that make, move and close workspaces, tabs and panes."""

import views
from model import Pane, State, Tab, Workspace, usable
from wire import DIRECTION, Json, Refusal, checked, present

OK = {"type": "ok"}


def environment(params: Json) -> dict[str, str]:
    env: dict[str, str] = params.get("env", {})
    if any(not key or "=" in key or "\0" in key + value for key, value in env.items()):
        raise Refusal("invalid_env", "env holds a name or value that cannot be set")
    return env


def announce(state: State, tab: Tab) -> None:
    """Emits the events of a new tab, and of its workspace if that is new too."""
    if tab.workspace.tabs_made == 1:
        state.emit("workspace.created", workspace=views.workspace(state, tab.workspace))
    state.emit("tab.created", tab=views.tab(state, tab))


def open_pane(state: State, tab: Tab, cwd: str, env: dict[str, str], focus: bool) -> Pane:
    try:
        pane = state.spawn(tab, tab.workspace.next_pane_id(), cwd, env)
    finally:
        state.tidy()
    if focus:
        state.focus(pane)
    if len(state.panes_in(tab)) == 1:
        announce(state, tab)
    state.emit("pane.created", pane=views.pane(state, pane))
    return pane


def open_workspace(state: State, params: Json, worktree: Json | None = None) -> Pane:
    cwd, env = usable(params.get("cwd")), environment(params)
    workspace = state.add_workspace(params.get("label"), cwd)
    workspace.worktree = worktree
    return open_pane(state, state.add_tab(workspace), cwd, env, params.get("focus", False))


def create_workspace(state: State, params: Json) -> Json:
    return {"type": "workspace_created", **views.opened(state, open_workspace(state, params))}


def create_tab(state: State, params: Json) -> Json:
    beside, env = state.active_pane(params.get("workspace_id")), environment(params)
    tab = state.add_tab(beside.tab.workspace, params.get("label"))
    cwd = usable(params.get("cwd", beside.directory()))
    pane = open_pane(state, tab, cwd, env, params.get("focus", False))
    root = views.pane(state, pane)
    return {"type": "tab_created", "tab": views.tab(state, tab), "root_pane": root}


def split(state: State, params: Json) -> Json:
    if "target_pane_id" in params:
        beside = state.pane(params["target_pane_id"])
    else:
        beside = state.active_pane(params.get("workspace_id"))
    cwd = usable(params.get("cwd", beside.directory()))
    pane = open_pane(state, beside.tab, cwd, environment(params), params.get("focus", False))
    return {"type": "pane_info", "pane": views.pane(state, pane)}


def discard(state: State, panes: list[Pane]) -> None:
    for pane in panes:
        state.panes.remove(pane)
        pane.terminal.close()
    state.tidy()


def drop_workspace(state: State, workspace: Workspace) -> None:
    info = views.workspace(state, workspace)
    discard(state, state.panes_in(workspace))
    state.emit("workspace.closed", workspace_id=workspace.id, workspace=info)


def drop_pane(state: State, pane: Pane, event: str) -> None:
    workspace = pane.tab.workspace
    state.emit(event, pane_id=pane.id, workspace_id=workspace.id)
    if state.panes_in(workspace) == [pane]:
        drop_workspace(state, workspace)
    else:
        discard(state, [pane])


def close_workspace(state: State, params: Json) -> Json:
    workspace = state.workspace(params["workspace_id"])
    tree, group = workspace.worktree, [workspace]
    if tree and not tree["is_linked_worktree"]:
        key = tree["repo_key"]
        group = [w for w in state.workspaces if w.worktree and w.worktree["repo_key"] == key]
    for member in group:
        drop_workspace(state, member)
    return OK


def close_pane(state: State, params: Json) -> Json:
    drop_pane(state, state.pane(params["pane_id"]), "pane.closed")
    return OK


def destination(state: State, pane: Pane, given: Json) -> Tab:
    to = checked(given, {
        "type": ("tab", "new_tab", "new_workspace"),
        "workspace_id?": str, "label?": str, "tab_label?": str,
    })
    if to["type"] == "tab":
        return state.tab(checked(given, {"tab_id": str, "split": DIRECTION})["tab_id"])
    if to["type"] == "new_tab":
        workspace = state.workspace(to.get("workspace_id", pane.tab.workspace.id))
        return state.add_tab(workspace, to.get("label"))
    workspace = state.add_workspace(to.get("label"), pane.directory())
    return state.add_tab(workspace, to.get("tab_label"))


def move(state: State, params: Json) -> Json:
    pane = state.pane(params["pane_id"])
    old, new = pane.tab, destination(state, pane, params["destination"])
    new_tab, new_workspace = not state.panes_in(new), not state.panes_in(new.workspace)
    moved = {f"previous_{key}": value for key, value in views.place(pane).items()}
    pane.tab = new
    if new.workspace is not old.workspace:
        pane.former_ids.append(pane.id)
        pane.id = new.workspace.next_pane_id()
    state.tidy()
    if params.get("focus"):
        state.focus(pane)
    moved |= present(
        pane=views.pane(state, pane),
        created_workspace=views.workspace(state, new.workspace) if new_workspace else None,
        created_tab=views.tab(state, new) if new_tab else None,
        closed_workspace_id=None if old.workspace in state.workspaces else old.workspace.id,
        closed_tab_id=None if old in state.tabs else old.id,
    )
    if new_tab:
        announce(state, new)
    if old not in state.tabs:
        state.emit("tab.closed", tab_id=old.id, workspace_id=old.workspace.id)
    if old.workspace not in state.workspaces:
        state.emit("workspace.closed", workspace_id=old.workspace.id)
    if new is not old:
        state.emit("pane.moved", **moved)
    result = moved | present(
        changed=new is not old,
        reason="same_tab" if new is old else None,
        source_layout=views.layout(state, old) if old in state.tabs else None,
        target_layout=views.layout(state, new),
        focused_pane_id=new.active_pane,
    )
    return {"type": "pane_move", "move_result": result}
