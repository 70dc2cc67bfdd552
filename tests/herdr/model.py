"""The workspaces, tabs and panes of a running server."""

import os
import threading
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

import procs
from tmux import Terminal, Tmux
from wire import Json, Refusal


@dataclass(eq=False)
class Workspace:
    id: str
    label: str
    tabs_made: int = 0
    panes_made: int = 0
    active_tab: str = ""
    worktree: Json | None = None

    def next_pane_id(self) -> str:
        self.panes_made += 1
        return f"{self.id}:p{self.panes_made}"


@dataclass(eq=False)
class Tab:
    id: str
    workspace: Workspace
    label: str
    active_pane: str = ""


@dataclass(eq=False)
class Pane:
    id: str
    tab: Tab
    terminal: Terminal
    cwd: str
    former_ids: list[str] = field(default_factory=list)
    title: str = ""
    label: str | None = None
    history: int = 0
    revision: int = 0
    agent: str | None = None
    status: str = "unknown"
    change_seq: int = 0
    name: str | None = None
    # The kind that agent.start waits for, when it may be ready, and when it is given up.
    launch: tuple[str, float, float] | None = None
    leaving: bool = False
    reporter: str | None = None
    # The agent's own session, as its integration has reported it.
    session: Json | None = None
    report_seqs: dict[str, int] = field(default_factory=dict)
    # Held while a read has the agent's view scrolled away from the present.
    scrolling: threading.Lock = field(default_factory=threading.Lock)

    def directory(self) -> str:
        self.cwd = procs.cwd(self.terminal.pid) or self.cwd
        return self.cwd


def usable(cwd: str | None) -> str:
    return os.path.realpath(cwd if cwd and os.path.isdir(cwd) else Path.home())


class State:
    def __init__(self, socket: Path, tmux: Tmux, protocol: int) -> None:
        self.socket, self.tmux, self.protocol = socket, tmux, protocol
        self.lock = threading.RLock()
        self.workspaces: list[Workspace] = []
        self.tabs: list[Tab] = []
        self.panes: list[Pane] = []
        self.active_workspace = ""
        self.workspaces_made = 0
        self.change_seq = 0
        self.events: deque[tuple[int, str, Json]] = deque(maxlen=512)
        self.event_seq = 0

    def emit(self, kind: str, **data: object) -> None:
        self.event_seq += 1
        self.events.append((self.event_seq, kind, data))

    def workspace(self, wanted: str | None) -> Workspace:
        """The workspace with this id; without one, the focused workspace."""
        for workspace in self.workspaces:
            if workspace.id == (self.active_workspace if wanted is None else wanted):
                return workspace
        if wanted is None:
            raise Refusal("no_active_workspace", "no active workspace")
        raise Refusal("workspace_not_found", f"workspace {wanted} not found")

    def tab(self, wanted: str) -> Tab:
        for tab in self.tabs:
            if tab.id == wanted:
                return tab
        raise Refusal("tab_not_found", f"tab {wanted} not found")

    def pane(self, wanted: str) -> Pane:
        for pane in self.panes:
            if wanted == pane.id or wanted in pane.former_ids:
                return pane
        raise Refusal("pane_not_found", f"pane {wanted} not found")

    def active_pane(self, workspace_id: str | None = None) -> Pane:
        return self.pane(self.tab(self.workspace(workspace_id).active_tab).active_pane)

    def panes_in(self, holder: Workspace | Tab) -> list[Pane]:
        return [pane for pane in self.panes if holder in (pane.tab, pane.tab.workspace)]

    def in_view(self, tab: Tab) -> bool:
        return tab.workspace.id == self.active_workspace and tab.workspace.active_tab == tab.id

    def add_workspace(self, label: str | None, cwd: str) -> Workspace:
        self.workspaces_made += 1
        folder = "~" if cwd == usable(None) else os.path.basename(cwd)
        self.workspaces.append(Workspace(f"w{self.workspaces_made}", label or folder))
        return self.workspaces[-1]

    def add_tab(self, workspace: Workspace, label: str | None = None) -> Tab:
        workspace.tabs_made += 1
        number = workspace.tabs_made
        self.tabs.append(Tab(f"{workspace.id}:t{number}", workspace, label or str(number)))
        return self.tabs[-1]

    def spawn(self, tab: Tab, pane_id: str, cwd: str, env: dict[str, str]) -> Pane:
        identity = {
            "HERDR_ENV": "1",
            "HERDR_SOCKET_PATH": str(self.socket),
            # There is no such program; a test that needs one can put it there.
            "HERDR_BIN_PATH": str(self.socket.with_name("herdr")),
            "HERDR_WORKSPACE_ID": tab.workspace.id,
            "HERDR_TAB_ID": tab.id,
            "HERDR_PANE_ID": pane_id,
        }
        self.panes.append(Pane(pane_id, tab, Terminal(self.tmux, cwd, env | identity), cwd))
        return self.panes[-1]

    def focus(self, pane: Pane) -> None:
        pane.tab.active_pane = pane.id
        pane.tab.workspace.active_tab = pane.tab.id
        self.active_workspace = pane.tab.workspace.id

    def tidy(self) -> None:
        """Drops what holds no pane, and moves the focus off what is gone."""
        self.tabs = [tab for tab in self.tabs if self.panes_in(tab)]
        self.workspaces = [space for space in self.workspaces if self.panes_in(space)]
        for tab in self.tabs:
            tab.active_pane = kept(tab.active_pane, [pane.id for pane in self.panes_in(tab)])
        for space in self.workspaces:
            space.active_tab = kept(space.active_tab, [p.tab.id for p in self.panes_in(space)])
        self.active_workspace = kept(self.active_workspace, [w.id for w in self.workspaces])


def kept(current: str, choices: list[str]) -> str:
    return current if current in choices else next(iter(choices), "")
