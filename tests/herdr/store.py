"""What survives a restart: the layout and directories, and a Claude whose session is known."""

import json
from dataclasses import asdict
from pathlib import Path

from model import State, Tab, Workspace, usable


def location(state: State) -> Path:
    return Path(f"{state.socket}.json")


def save(state: State) -> None:
    text = json.dumps({
        "active": state.active_workspace,
        "workspaces": [asdict(workspace) for workspace in state.workspaces],
        "tabs": [[tab.id, tab.workspace.id, tab.label, tab.active_pane] for tab in state.tabs],
        "panes": [[it.id, it.tab.id, it.directory(), it.label, it.session] for it in state.panes],
    })
    path = location(state)
    if not path.exists() or path.read_text() != text:
        draft = state.tmux.folder / "state"
        draft.write_text(text)
        draft.replace(path)


def restore(state: State) -> None:
    if not location(state).exists():
        return
    saved = json.loads(location(state).read_text())
    state.active_workspace = saved["active"]
    state.workspaces = [Workspace(**fields) for fields in saved["workspaces"]]
    # Herdr counts on from the highest id left, so a closed workspace's id can come back.
    state.workspaces_made = max((int(space.id[1:]) for space in state.workspaces), default=0)
    for tab_id, workspace_id, label, active_pane in saved["tabs"]:
        state.tabs.append(Tab(tab_id, state.workspace(workspace_id), label, active_pane))
    for pane_id, tab_id, cwd, label, session in saved["panes"]:
        pane = state.spawn(state.tab(tab_id), pane_id, usable(cwd), {})
        pane.label, pane.session = label, session
        if session and session["agent"] == "claude":
            pane.terminal.write(f"claude --resume {session['value']}\r".encode())
