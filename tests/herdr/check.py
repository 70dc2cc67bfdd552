#!/usr/bin/env python3
"""Holds the stand-in to what a real Herdr was recorded doing."""

import json
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import procs
from harness import RECORDINGS, Connection, Herdr, eventually, same
from replay import replay_all
from wire import Json

PING = {"id": "first", "method": "ping", "params": {}}


def recorded_screens() -> list[tuple[str, Json, str]]:
    """The name, agent and styled text of each screen on which Herdr saw an agent."""
    steps: dict[str, Json] = defaultdict(dict)
    for path in sorted(RECORDINGS.glob("tui-*.jsonl")):
        for line in path.read_text(encoding="utf-8").splitlines():
            message = json.loads(line)["msg"] or {}
            if "result" in message:
                label, _, step = message["id"].rpartition(":")
                steps[f"{path.stem}/{label}"][step] = message["result"]
    return [
        (name, step["get"]["agent"], step["ansi" if "ansi" in step else "read"]["read"]["text"])
        for name, step in steps.items()
        if "read" in step and "agent" in step.get("get", {})
        if step["get"]["agent"].get("agent")
    ]


def screens(herdr: Herdr) -> None:
    shown = []
    for index, (name, agent, text) in enumerate(recorded_screens()):
        # The title comes last, so once it is reported the whole screen has been judged.
        title = agent.get("terminal_title", "untitled")
        page = f"\x1b[H\x1b[2J{text}\x1b]2;{title}\x07"
        (herdr.home / str(index)).write_text(page, encoding="utf-8")
        shown.append((name, agent, title, herdr.run(f"{agent['agent']} show {index}")))
    assert len(shown) > 40, "recordings are missing"
    for name, agent, title, pane in shown:
        herdr.has(pane, agent=agent["agent"], terminal_title=title)
        # A still screen has no turn behind it, so what was `done` is `idle` here.
        status = herdr.ask("agent.get", target=pane)["agent"]["agent_status"]
        same(status, agent["agent_status"].replace("done", "idle"), name)
    print(f"   {len(shown)} recorded screens have the recorded status")


def framing(herdr: Herdr) -> None:
    silent = Connection(herdr.socket)
    twice = Connection(herdr.socket, f"{json.dumps(PING)}\n{json.dumps(PING)}")
    same([twice.receive()["id"], twice.receive()], ["first", None], "second request")
    same(json.loads(herdr.log.read_text()), PING, "log")
    same(herdr.ask("ping", padding="x" * 1_000_000)["type"], "pong", "long line")
    huge = Connection(herdr.socket)
    with suppress(ConnectionError):
        huge.send(PING | {"padding": "x" * (1 << 20)})
    same(huge.receive(), None, "line over 1 MiB")
    subscribe = PING | {"method": "events.subscribe", "params": {"subscriptions": []}}
    talker, closer = Connection(herdr.socket, subscribe), Connection(herdr.socket, subscribe)
    same(talker.receive(), closer.receive())
    talker.send(PING)
    closer.socket.shutdown(socket.SHUT_WR)
    same([talker.receive(), closer.receive(), silent.receive()], [None] * 3, "hang-ups")


def typing(herdr: Herdr) -> None:
    pane = herdr.run("codex echo")
    herdr.shows(pane, "got b''")
    same(herdr.ask("pane.send_input", pane_id=pane, text="x", keys=["no"])["code"], "invalid_key")
    herdr.ask("pane.send_input", pane_id=pane, text="a;\n", keys=["esc", "Up", "ctrl+c", "!"])
    herdr.shows(pane, r"got b'a;\n\x1b\x1b[A\x03!'")
    herdr.ask("pane.send_input", pane_id=pane, text="b\nc", keys=["enter"])
    herdr.ask("pane.send_text", pane_id=pane, text="é")
    herdr.shows(pane, r"!\x1b[200~b\nc\x1b[201~\r\xc3\xa9'")

    pane = herdr.run(r"printf '\033[2;38;2;1;2;3m%0100d\033[0m\n' 7")
    herdr.shows(pane, "000007\n")
    assert f"{7:0100}\n" in herdr.screen(pane, "recent_unwrapped")
    assert f"{7:0100}\n" not in herdr.screen(pane, "recent")
    assert "\r\n\x1b[0m\x1b[2m\x1b[38;2;1;2;3m0" in herdr.screen(pane, format="ansi")


def scrolling(herdr: Herdr) -> None:
    pane = herdr.run("codex pager")
    herdr.shows(pane, "ready")
    herdr.has(pane, agent_status="idle")
    before = herdr.screen(pane)
    rows = ["header", *(f"row {n}" if n % 5 else "" for n in range(150)), "> composer", "ready"]
    same(herdr.screen(pane, "recent", lines=500).splitlines(), rows, "whole history")
    same(herdr.screen(pane, "recent").splitlines(), rows[-80:], "default rows")
    same(herdr.screen(pane), before, "scrolled back")
    herdr.ask("pane.send_keys", pane_id=pane, keys=["w"])
    herdr.has(pane, agent_status="working")
    same(herdr.ask("agent.read", target=pane, source="recent")["code"], "agent_not_idle")
    same(herdr.screen(pane, "recent"), herdr.screen(pane), "pane.read while working")


def detection(herdr: Herdr) -> None:
    bare = herdr.run("gemini node24")
    herdr.shows(bare, "stub agent")
    hinted = herdr.run("HERDR_AGENT=gemini gemini node24")
    herdr.has(hinted, agent="gemini", agent_status="idle")
    herdr.has(bare, agent=None, agent_status="unknown")
    same(herdr.ask("agent.start", name="a", kind="codex", pane_id=bare)["code"], "agent_pane_busy")

    herdr.ask("workspace.close", workspace_id="w1")
    herdr.ask("pane.send_input", pane_id=hinted, text="hello", keys=["enter"])
    herdr.has(hinted, agent_status="working", focused=True)
    herdr.has(hinted, agent_status="idle")

    pane, began = herdr.ask("workspace.create")["root_pane"]["pane_id"], time.monotonic()
    herdr.ask("agent.start", name="a", kind="codex", pane_id=pane)
    herdr.has(pane, agent_status="idle")
    assert time.monotonic() - began >= 3, "ready too soon"


def worktrees(herdr: Herdr) -> None:
    identity = "-c user.name=Test -c user.email=test@example.com"
    pane = herdr.run(f"git init -q r; cd r; git {identity} commit --allow-empty -m Start")
    herdr.shows(pane, "root-commit")
    where = {"cwd": str(herdr.home / "r"), "branch": "a/b"}
    made = herdr.ask("worktree.create", **where)
    same(herdr.ask("worktree.open", **where)["already_open"], True)
    herdr.ask("pane.close", pane_id=made["root_pane"]["pane_id"])
    again = herdr.ask("worktree.open", **where)
    same([again["already_open"], again["root_pane"]["cwd"]], [False, made["worktree"]["path"]])
    same(herdr.ask("worktree.open", **where | {"branch": "no"})["code"], "worktree_not_found")
    herdr.ask("workspace.close", workspace_id="w1")
    same(herdr.ask("workspace.list")["workspaces"], [], "closed with their parent")


def endings(herdr: Herdr) -> None:
    def end(how: signal.Signals | None) -> None:
        pane = herdr.run("trap '' HUP TERM; (setsid sleep 60 &); echo up$?; sleep 60")
        herdr.shows(pane, "up0")
        family = procs.descendants(herdr.process.pid)
        if how:
            herdr.process.send_signal(how)
            herdr.process.wait(10)
        herdr.stop()
        eventually(lambda: same([p for p in map(procs.find, family) if p], [], f"left by {how}"))
        same(herdr.socket.exists(), how == signal.SIGKILL, "socket")
        herdr.start("--protocol", "22")
        herdr.has(pane, cwd=str(herdr.home))
        same(herdr.ask("ping")["protocol"], 22)

    for how in (None, signal.SIGTERM, signal.SIGKILL):
        end(how)


CHECKS: dict[Callable[[Herdr], None], str] = {
    replay_all: "bash git env grep sort stty seq clear sleep",
    screens: "", framing: "", typing: "", scrolling: "", detection: "",
    worktrees: "git",
    endings: "setsid sleep",
}


def passes(check: Callable[[Herdr], None]) -> bool:
    with tempfile.TemporaryDirectory() as home:
        herdr = Herdr(Path(home).resolve(), CHECKS[check])
        try:
            check(herdr)
        except (AssertionError, OSError, LookupError):
            print(f"FAILED {check.__name__}\n{traceback.format_exc()}")
            return False
        finally:
            herdr.stop()
    print(f"ok {check.__name__}")
    return True


if __name__ == "__main__":
    with ThreadPoolExecutor(len(CHECKS)) as pool:
        sys.exit(not all(list(pool.map(passes, CHECKS))))
