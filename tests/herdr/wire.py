"""What a request may look like, and how one is refused."""

import json
from typing import Any

Json = dict[str, Any]


class Refusal(Exception):
    """An error reply."""

    def __init__(self, code: str, message: str, id_suffix: str = "") -> None:
        super().__init__(message)
        self.code, self.id_suffix = code, id_suffix


def invalid(why: str) -> Refusal:
    return Refusal("invalid_request", f"invalid request: {why}")


def present(**fields: Any) -> Json:
    """Herdr leaves out what is unset instead of sending null."""
    return {key: value for key, value in fields.items() if value is not None}


# A rule is a type, a tuple of allowed words, [rule] for a list or {str: rule} for a map.
# A trailing "?" marks a field that may be missing.
READ: Json = {
    "source": ("visible", "recent", "recent_unwrapped", "detection"),
    "lines?": int,
    "format?": ("text", "ansi"),
    "strip_ansi?": bool,
}
SPAWN: Json = {"cwd?": str, "env?": {str: str}, "focus?": bool}
PANE: Json = {"pane_id": str}
REPORT: Json = {**PANE, "source": str, "agent": str, "seq?": int}
TREE: Json = {
    "workspace_id?": str, "cwd?": str, "branch?": str, "path?": str, "label?": str, "focus?": bool,
}
DIRECTION = ("right", "down")
STATES = ("idle", "working", "blocked", "unknown")
PARAMS: dict[str, Json] = {
    "ping": {},
    "session.snapshot": {},
    "workspace.create": {**SPAWN, "label?": str},
    "workspace.list": {},
    "workspace.get": {"workspace_id": str},
    "workspace.close": {"workspace_id": str},
    "tab.create": {**SPAWN, "workspace_id?": str, "label?": str},
    "pane.list": {"workspace_id?": str},
    "pane.get": PANE,
    "pane.split": {**SPAWN, "direction": DIRECTION, "target_pane_id?": str, "workspace_id?": str},
    "pane.close": PANE,
    "pane.rename": {**PANE, "label?": str},
    "notification.show": {"title": str, "body?": str},
    "pane.move": {**PANE, "destination": dict, "focus?": bool},
    "pane.process_info": {"pane_id?": str},
    "pane.read": {**PANE, **READ},
    "pane.send_text": {**PANE, "text": str},
    "pane.send_keys": {**PANE, "keys": [str]},
    "pane.send_input": {**PANE, "text?": str, "keys?": [str]},
    "pane.report_agent": {**REPORT, "state": STATES},
    "pane.report_agent_session": {**REPORT, "agent_session_id": str},
    "pane.release_agent": REPORT,
    "agent.list": {},
    "agent.get": {"target": str},
    "agent.read": {"target": str, **READ},
    "agent.start": {**PANE, "name": str, "kind": str, "args?": [str], "timeout_ms?": int},
    "events.subscribe": {"subscriptions": [dict]},
    "worktree.create": {**TREE, "base?": str},
    "worktree.open": TREE,
}


def fits(value: Any, rule: Any) -> bool:
    if isinstance(rule, tuple):
        return value in rule
    if isinstance(rule, list):
        return isinstance(value, list) and all(fits(item, rule[0]) for item in value)
    if isinstance(rule, dict):
        return isinstance(value, dict) and all(fits(item, rule[str]) for item in value.values())
    return type(value) is rule and (rule is not int or value >= 0)


def checked(given: Json, rules: Json) -> Json:
    """The fields that `rules` names; any others are ignored, as Herdr ignores them."""
    known = {}
    for marked, rule in rules.items():
        name = marked.rstrip("?")
        if given.get(name) is None:
            if name == marked:
                raise invalid(f"missing field `{name}`")
        elif fits(given[name], rule):
            known[name] = given[name]
        else:
            raise invalid(f"bad value for `{name}`")
    return known


def parse(line: bytes) -> tuple[str, str, Json]:
    """The id, method and parameters of a request."""
    try:
        message = json.loads(line)
    except ValueError as error:
        raise invalid(str(error)) from error
    if not isinstance(message, dict):
        raise invalid("expected an object")
    request = checked(message, {"id": str, "method": str, "params": dict})
    if request["method"] not in PARAMS:
        raise invalid(f"unknown variant `{request['method']}`")
    return request["id"], request["method"], checked(request["params"], PARAMS[request["method"]])
