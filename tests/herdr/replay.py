"""Replays recorded traffic, in the order it was recorded, and compares what comes back."""

import json
import re
import subprocess
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from events import KINDS
from harness import RECORDINGS, Connection, Herdr, eventually, same
from wire import PARAMS, Json

ORDER = [
    "ping", "workspace", "pane", "agent-start", "session-snapshot", "agent-blocked", "errors",
    "events", "agent-exit", "agent-pane-closed", "worktree", "report-agent", "server-restart",
]
# Values are compared too, except these, which differ from run to run.
TYPE_ONLY = {
    "message", "pid", "shell_pid", "foreground_process_group_id", "cmdline", "state_change_seq",
    "revision", "viewport_rows", "max_offset_from_bottom",
}
# These only look, so they may be repeated until the terminal has caught up.
LOOKS = re.compile(r".*\.(get|list|read|process_info|snapshot)")
# The stand-in lacks these events; one bad type would fail the whole subscription.
UNSENT = ("pane.output_matched", "worktree_removed")


class Replay:
    def __init__(self, herdr: Herdr) -> None:
        self.herdr = herdr
        self.terminals: dict[str, str] = {}
        self.compared = 0

    def load(self, name: str) -> list[Json]:
        text = (RECORDINGS / f"{name}.jsonl").read_text(encoding="utf-8")
        for folder in ("/.config/herdr", "/.local/bin", ""):
            text = text.replace(f"/home/user{folder}", str(self.herdr.home))
        return [json.loads(line) for line in text.splitlines()]

    def compare(self, got: Any, wanted: Any, where: str) -> None:
        key = where.rpartition(".")[2]
        same(type(got), type(wanted), where)
        if isinstance(wanted, dict):
            # The calls that set tokens are not replayed.
            lacking = {"tokens"} if "terminal_id" in wanted else set()
            fields = set(wanted) - lacking
            # One recorded reply caught a process in the middle of its exit.
            racy = {"foreground_cwd"} - fields if where == "pane/get.result.pane" else set()
            same(sorted(set(got) - racy), sorted(fields), where)
            for field in sorted(fields):
                self.compare(got[field], wanted[field], f"{where}.{field}")
        elif key == "argv" and "process_info" in where:
            same(Path(got[-1]).name, Path(wanted[-1]).name, where)
        elif isinstance(wanted, list):
            same(len(got), len(wanted), where)
            for ours, theirs in zip(got, wanted):
                self.compare(ours, theirs, where)
        elif key == "terminal_id":
            same(got, self.terminals.setdefault(wanted, got), where)
            same(list(self.terminals.values()).count(got), 1, f"{where} is reused")
        elif key == "text" and "\x1b" in wanted:
            # tmux cannot tell a trailing space from an empty cell.
            same(got, wanted.rstrip(" "), where)
        elif key not in TYPE_ONLY:
            same(got, wanted, where)

    def imitate(self, method: str, params: Json, wanted: Json, step: str) -> None:
        """Brings about the effect of a method that the stand-in lacks."""
        herdr = self.herdr
        if method in ("agent.prompt", "agent.send_keys"):
            pane = herdr.ask("agent.get", target=params["target"])["agent"]["pane_id"]
            text = params.get("text") or "".join(params["keys"])
            herdr.ask("pane.send_input", pane_id=pane, text=text, keys=["enter"])
        elif method == "agent.wait" and "stale" not in step:
            eventually(lambda: self.compare(
                herdr.ask("agent.get", target=params["target"]), wanted, step
            ))
        elif method == "worktree.remove":
            herdr.ask("workspace.close", workspace_id=params["workspace_id"])
        elif method == "server.stop":
            herdr.stop()
            herdr.start()

    def exchange(self, request: Any, wanted: Json, step: str) -> None:
        self.compare(Connection(self.herdr.socket, request).receive(), wanted, step)

    def play(self, name: str) -> None:
        records = self.load(name)
        replies = {r["conn"]: r["msg"] for r in reversed(records) if r["dir"] == "recv"}
        streams: dict[int, Connection] = {}
        early: dict[tuple[int, str], list[Json]] = defaultdict(list)
        for record in records:
            conn, message = record["conn"], record["msg"]
            if record["dir"] == "recv":
                if message is None and conn in streams:
                    same(streams[conn].receive(), None, f"{name}: end of a stream")
                elif message and (event := message.get("event")) and event not in UNSENT:
                    # Order holds only among events of one type.
                    while not early[conn, event]:
                        got = streams[conn].receive()
                        early[conn, got["event"]].append(got)
                    self.compare(early[conn, event].pop(0), message, f"{name}/{event}")
                    self.compared += 1
                continue
            wanted, request = replies[conn] or {}, message if isinstance(message, dict) else {}
            method, step = request.get("method", ""), f"{name}/{request.get('id')}"
            if method not in PARAMS and wanted.get("id") != "":
                if "result" in wanted:
                    self.imitate(method, request["params"], wanted["result"], step)
                elif wanted.get("error", {}).get("code") == "invalid_key":
                    keys = request["params"]["keys"]
                    reply = self.herdr.ask("pane.send_keys", pane_id="w1:p1", keys=keys)
                    same(reply, wanted["error"], step)
                continue
            self.compared += 1
            if method == "events.subscribe":
                params = request["params"]
                params["subscriptions"] = [s for s in params["subscriptions"] if s["type"] in KINDS]
                streams[conn] = Connection(self.herdr.socket, request)
                self.compare(streams[conn].receive(), wanted, step)
            elif LOOKS.fullmatch(method):
                eventually(partial(self.exchange, message, wanted, step))
            else:
                self.exchange(message, wanted, step)
                self.await_prompt(wanted.get("result", {}), method)
        same([event for events in early.values() for event in events], [], f"{name}: extra events")

    def await_prompt(self, result: Json, method: str) -> None:
        """Text typed before a new shell's prompt would be echoed twice."""
        if pane := result.get("pane" if method == "pane.split" else "root_pane"):
            self.herdr.shows(pane["pane_id"], "$")


def replay_all(herdr: Herdr) -> None:
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for args in ("init -q -b main project", "-C project commit -q --allow-empty -m Start"):
        subprocess.run([*git, *args.split()], cwd=herdr.home, env=herdr.env, check=True)
    replay = Replay(herdr)
    for name in ORDER:
        replay.play(name)
    print(f"   {replay.compared} recorded replies and events match")
