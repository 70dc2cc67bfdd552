"""Finds the code for a method; holds the methods that only look at or type into a pane."""

from collections.abc import Callable

import agents
import keys
import layout
import procs
import rules
import screen
import store
import views
import worktrees
from model import State
from wire import Json, Refusal, present


def ping(state: State, _: Json) -> Json:
    capabilities = {"live_handoff": True, "detached_server_daemon": True}
    return {"type": "pong", **views.version(state), "capabilities": capabilities}


def list_panes(state: State, params: Json) -> Json:
    only = params.get("workspace_id")
    spaces = state.workspaces if only is None else [state.workspace(only)]
    panes = [views.pane(state, pane) for space in spaces for pane in state.panes_in(space)]
    return {"type": "pane_list", "panes": panes}


def describe(process: procs.Process) -> Json:
    argv = procs.words(process.pid, "cmdline")
    return present(
        pid=process.pid, name=process.name, argv=argv or None, cmdline=" ".join(argv) or None,
        cwd=procs.cwd(process.pid),
    )


def process_info(state: State, params: Json) -> Json:
    pane = state.pane(params["pane_id"]) if "pane_id" in params else state.active_pane()
    group = procs.foreground_group(pane.terminal.pid)
    info = present(
        pane_id=pane.id, shell_pid=pane.terminal.pid, foreground_process_group_id=group,
        foreground_processes=[describe(process) for process in procs.members(group)] or None,
    )
    return {"type": "pane_process_info", "process_info": info}


def send_text(state: State, params: Json) -> Json:
    state.pane(params["pane_id"]).terminal.write(params["text"].encode())
    return layout.OK


def rename(state: State, params: Json) -> Json:
    pane = state.pane(params["pane_id"])
    pane.label = params.get("label")
    return {"type": "pane_info", "pane": views.pane(state, pane)}


def send_input(state: State, params: Json) -> Json:
    terminal = state.pane(params["pane_id"]).terminal
    cursor = terminal.view().application_cursor
    pressed = b"".join(keys.encode(key, cursor) for key in params.get("keys", []))
    terminal.write(pressed, paste=params.get("text", "").encode())
    return layout.OK


def read(state: State, params: Json) -> Json:
    """Scrolling takes seconds, so the server's lock is held only to find the pane."""
    by_agent = "target" in params
    with state.lock:
        pane = agents.find(state, params["target"]) if by_agent else state.pane(params["pane_id"])
    with pane.scrolling:
        view, result = pane.terminal.view(), None
        scrollable = pane.agent in rules.KINDS and state.protocol > 16
        if scrollable and screen.needs_scrolling(view, params):
            idle = pane.status in ("idle", "done")
            if by_agent and not idle:
                raise Refusal("agent_not_idle", f"cannot scroll an agent that is {pane.status}")
            if idle and view.mouse:
                result = screen.scroll_back(pane.terminal, view, screen.rows_asked(params))
        text, truncated = result or screen.read(pane.terminal, view, params)
    body = views.place(pane) | {
        "source": params["source"],
        "format": params.get("format", "text"),
        "text": text,
        "revision": 0,
        "truncated": truncated,
    }
    return {"type": "pane_read", "read": body}


METHODS: dict[str, Callable[[State, Json], Json]] = {
    "ping": ping,
    "session.snapshot": lambda s, _: {"type": "session_snapshot", "snapshot": views.snapshot(s)},
    "workspace.create": layout.create_workspace,
    "workspace.list": lambda s, _: {
        "type": "workspace_list", "workspaces": [views.workspace(s, w) for w in s.workspaces],
    },
    "workspace.get": lambda s, p: {
        "type": "workspace_info", "workspace": views.workspace(s, s.workspace(p["workspace_id"])),
    },
    "workspace.close": layout.close_workspace,
    "tab.create": layout.create_tab,
    "pane.list": list_panes,
    "pane.get": lambda s, p: {"type": "pane_info", "pane": views.pane(s, s.pane(p["pane_id"]))},
    "pane.split": layout.split,
    "pane.close": layout.close_pane,
    "pane.rename": rename,
    "notification.show": lambda *_: {
        "type": "notification_show", "shown": False, "reason": "disabled",
    },
    "pane.move": layout.move,
    "pane.process_info": process_info,
    "pane.send_text": send_text,
    "pane.send_keys": send_input,
    "pane.send_input": send_input,
    "pane.report_agent": agents.report,
    "pane.report_agent_session": agents.report_session,
    "pane.release_agent": agents.release,
    "agent.list": lambda s, _: {"type": "agent_list", "agents": views.agents(s)},
    "agent.get": lambda s, p: {
        "type": "agent_info", "agent": views.agent(s, agents.find(s, p["target"])),
    },
    "agent.start": agents.start,
    "worktree.create": worktrees.create,
    "worktree.open": worktrees.reopen,
}


def reap(state: State) -> None:
    for pane in list(state.panes):
        if not procs.find(pane.terminal.pid):
            layout.drop_pane(state, pane, "pane.exited")


def call(state: State, method: str, params: Json) -> Json:
    with state.lock:
        reap(state)
        if method in METHODS:
            result = METHODS[method](state, params)
            store.save(state)
            return result
    return read(state, params)
