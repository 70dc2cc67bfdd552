"""The server's state in the shapes Herdr sends."""

import re

import procs
from model import Pane, State, Tab, Workspace
from tmux import COLUMNS, ROWS
from wire import Json, present

VERSIONS = {16: "0.7.4", 17: "0.7.5", 19: "0.8.0", 20: "0.8.2", 22: "0.9.0"}
URGENCY = ("unknown", "idle", "working", "done", "blocked")


def version(state: State) -> Json:
    return {"version": VERSIONS.get(state.protocol, "0.0.0"), "protocol": state.protocol}


def summary(state: State, holder: Workspace | Tab) -> Json:
    statuses = [pane.status for pane in state.panes_in(holder)]
    status = max(statuses, key=URGENCY.index, default="unknown")
    return {"label": holder.label, "pane_count": len(statuses), "agent_status": status}


def workspace(state: State, it: Workspace) -> Json:
    return summary(state, it) | present(
        workspace_id=it.id,
        number=state.workspaces.index(it) + 1,
        focused=it.id == state.active_workspace,
        tab_count=sum(tab.workspace is it for tab in state.tabs),
        active_tab_id=it.active_tab,
        worktree=it.worktree,
    )


def tab(state: State, it: Tab) -> Json:
    return summary(state, it) | {
        "tab_id": it.id,
        "workspace_id": it.workspace.id,
        "number": int(it.id.rpartition("t")[2]),
        "focused": state.in_view(it),
    }


def place(it: Pane) -> Json:
    return {"pane_id": it.id, "workspace_id": it.tab.workspace.id, "tab_id": it.tab.id}


def terminal(state: State, it: Pane) -> Json:
    return place(it) | present(
        terminal_id=it.terminal.id,
        focused=state.in_view(it.tab) and it.tab.active_pane == it.id,
        cwd=it.directory(),
        foreground_cwd=procs.cwd(procs.foreground_group(it.terminal.pid)),
        agent=it.agent,
        agent_status=it.status,
        terminal_title=it.title or None,
        terminal_title_stripped=re.sub("^[\u2800-\u28ff✳] ", "", it.title).strip() or None,
        revision=it.revision,
    )


def pane(state: State, it: Pane) -> Json:
    scroll = {"offset_from_bottom": 0, "max_offset_from_bottom": it.history, "viewport_rows": ROWS}
    named = present(label=it.label, agent_session=it.session)
    return terminal(state, it) | {"scroll": scroll} | named


def agent(state: State, it: Pane) -> Json:
    info = terminal(state, it) | present(name=it.name)
    if state.protocol > 16:
        info["state_change_seq"] = it.change_seq
        if it.name:
            info["launch_pending" if it.launch else "interactive_ready"] = True
    return info


def agents(state: State) -> list[Json]:
    return [agent(state, it) for it in state.panes if it.agent or it.name]


def layout(state: State, it: Tab) -> Json:
    area = {"x": 26, "y": 1, "width": COLUMNS, "height": ROWS}
    return {
        "workspace_id": it.workspace.id,
        "tab_id": it.id,
        "zoomed": False,
        "area": area,
        "focused_pane_id": it.active_pane,
        "panes": [
            {"pane_id": each.id, "focused": each.id == it.active_pane, "rect": area}
            for each in state.panes_in(it)
        ],
        "splits": [],
    }


def opened(state: State, root: Pane) -> Json:
    return {
        "workspace": workspace(state, root.tab.workspace),
        "tab": tab(state, root.tab),
        "root_pane": pane(state, root),
    }


def snapshot(state: State) -> Json:
    focus = place(state.active_pane()) if state.panes else {}
    return {
        **version(state),
        **{f"focused_{key}": value for key, value in focus.items()},
        "workspaces": [workspace(state, it) for it in state.workspaces],
        "tabs": [tab(state, it) for it in state.tabs],
        "panes": [pane(state, it) for it in state.panes],
        "layouts": [layout(state, it) for it in state.tabs],
        "agents": agents(state),
    }
