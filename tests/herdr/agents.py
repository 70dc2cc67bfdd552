"""An agent's life in a pane: launch, changes of status, and exit."""

import re
import shlex
import time

import procs
import rules
import views
from layout import OK
from model import Pane, State
from wire import Json, Refusal, present

SETTLE_SECONDS = 3


def find(state: State, target: str) -> Pane:
    for pane in state.panes:
        if target == pane.name or (target == pane.id and (pane.agent or pane.name)):
            return pane
    raise Refusal("agent_not_found", f"agent target {target} not found")


def status_event(pane: Pane) -> Json:
    return present(
        pane_id=pane.id, workspace_id=pane.tab.workspace.id,
        agent=pane.agent, agent_status=pane.status,
    )


def set_status(state: State, pane: Pane, status: str) -> None:
    unseen = pane.status in ("working", "blocked", "done") and not state.in_view(pane.tab)
    if status == "idle" and unseen:
        status = "done"
    if status == pane.status:
        return
    if {status, pane.status} != {"idle", "done"}:
        state.change_seq += 1
        pane.change_seq = state.change_seq
    pane.status = status
    state.emit("pane.agent_status_changed", **status_event(pane))


def announce(state: State, pane: Pane, **extra: object) -> None:
    where = {"pane_id": pane.id, "workspace_id": pane.tab.workspace.id}
    state.emit("pane.agent_detected", agent=pane.agent, **where, **extra)


def observe(state: State, pane: Pane) -> None:
    """One round of detection."""
    view = pane.terminal.view()
    pane.revision += view.title != pane.title
    pane.title, pane.history = view.title, view.history
    if pane.reporter:
        return
    if pane.leaving:
        pane.agent, pane.leaving = None, False
        if not pane.launch:
            pane.name = None
        set_status(state, pane, "unknown")
    kind, now = rules.identify(pane.terminal.pid), time.monotonic()
    if pane.agent and kind != pane.agent:
        # For one round, an agent that died looks like one that finished.
        set_status(state, pane, "idle")
        announce(state, pane, released=True, final_status=pane.status)
        pane.leaving = True
        if pane.launch:
            pane.name = pane.launch = None
        return
    if kind and not pane.agent:
        pane.agent = kind
        announce(state, pane)
    if pane.launch and now < pane.launch[1]:
        return
    if kind:
        set_status(state, pane, rules.state(kind, view.title, view.rows))
    if pane.launch:
        expected, _, deadline = pane.launch
        if kind == expected and pane.status in ("idle", "done"):
            pane.launch = None
        elif now > deadline and pane.status != "blocked":
            pane.name = pane.launch = None


def start(state: State, params: Json) -> Json:
    name, kind, pane_id = params["name"], params["kind"], params["pane_id"]
    argv, timeout = [kind, *params.get("args", [])], params.get("timeout_ms", 30000)
    if not re.fullmatch("[a-z][a-z0-9_-]{0,31}", name):
        raise Refusal("invalid_agent_name", "agent name must match [a-z][a-z0-9_-]{0,31}")
    if kind not in rules.KINDS:
        raise Refusal("unsupported_agent_kind", f"unsupported interactive agent kind {kind}")
    if re.search(r"[\x00-\x1f\x7f-\x9f]", "".join(argv)):
        raise Refusal("invalid_agent_argument", "an argument holds a control character")
    if not 3000 < timeout <= 300000:
        raise Refusal("invalid_agent_timeout", "timeout_ms must be from 3001 to 300000")
    if any(pane.name == name for pane in state.panes):
        raise Refusal("agent_name_taken", f"agent name {name} is already used")
    pane = next((pane for pane in state.panes if pane.id == pane_id), None)
    if pane is None:
        raise Refusal("agent_pane_not_found", f"agent target pane {pane_id} not found")
    if pane.agent or pane.name or procs.foreground_group(pane.terminal.pid) != pane.terminal.pid:
        raise Refusal("agent_pane_busy", f"agent target pane {pane_id} is not an available shell")
    now = time.monotonic()
    pane.name, pane.launch = name, (kind, now + SETTLE_SECONDS, now + timeout / 1000)
    # Described before typing: Herdr answers before the command has had time to run.
    info = views.agent(state, pane)
    pane.terminal.write(b"\r", paste=shlex.join(argv).encode())
    return {"type": "agent_started", "agent": info, "argv": argv}


def fresh(pane: Pane, params: Json) -> bool:
    """Reports that arrive out of order are acknowledged and dropped."""
    if not params["agent"].strip():
        raise Refusal("invalid_agent", "the agent has no label")
    if "seq" in params:
        if params["seq"] <= pane.report_seqs.get(params["source"], -1):
            return False
        pane.report_seqs[params["source"]] = params["seq"]
    return True


def report(state: State, params: Json) -> Json:
    pane = state.pane(params["pane_id"])
    if fresh(pane, params):
        pane.reporter = params["source"]
        if pane.agent != params["agent"]:
            pane.agent = params["agent"]
            announce(state, pane)
        set_status(state, pane, params["state"])
    return OK


def report_session(state: State, params: Json) -> Json:
    named = {key: params[key] for key in ("source", "agent")}
    session = named | {"kind": "id", "value": params["agent_session_id"]}
    state.pane(params["pane_id"]).session = session
    return OK


def release(state: State, params: Json) -> Json:
    pane = state.pane(params["pane_id"])
    if (pane.reporter, pane.agent) == (params["source"], params["agent"]) and fresh(pane, params):
        set_status(state, pane, "unknown")
        announce(state, pane, released=True, final_status=pane.status)
        pane.agent = pane.reporter = pane.name = pane.launch = None
    return OK
