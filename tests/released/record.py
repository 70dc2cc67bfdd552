#!/usr/bin/env python3
"""Has a released tower fill a home, and packs it with what that tower says about it.

usage: record.py TOWER CHAOS_AGENT ARCHIVE

`tests/e2e/released.rs` unpacks the archive and holds today's build to those answers.
"""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

ROOT = Path("/tmp/tower-released")
PROJECT = ROOT / "project"
ENV = {
    "PATH": f"{ROOT}/bin:/usr/bin:/bin",
    "HOME": f"{ROOT}/home",
    "TOWER_HOME": f"{ROOT}/tower",
    "TOWER_TOOL_FOLDERS": "",
}
CONFIG = """\
default_agent = "alpha"
approval_wait = "off"

[[rules]]
match = "(?i)terraform"
target = "beta"

[handoffs]
routes = ["me -> *", "ci -> ops"]
"""
MANIFEST = """\
command = "chaos"
description = "The second agent"
capabilities = ["code", "docs"]
env = { GREETING = "hello" }
ask.reads_unasked = true
"""


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], cwd=PROJECT, env=ENV, check=True)


def tower(*args: str, text: str = "") -> Any:
    command = ["tower", "--json", *args]
    done = subprocess.run(
        command, cwd=PROJECT, env=ENV, input=text, capture_output=True, text=True, check=False
    )
    return json.loads(done.stdout)


def fill() -> dict[str, str]:
    """Returns the tokens, which the store holds only as hashes."""
    tower("router", "register", "alpha", "--priority", "5", "--", "chaos")
    (ROOT / "tower/agents/beta.toml").write_text(MANIFEST)
    (ROOT / "tower/config.toml").write_text(CONFIG)
    (PROJECT / "app.txt").write_text("first\n")
    shell("git init -q -b main; git add .; git -c user.name=u -c user.email=u@u commit -qm first")

    tower("memory", "add", "The staging database listens on port 6543", "--tag", "db")
    tower("memory", "add", "The staging database listens on port 7000", "--supersedes", "1")
    tower("memory", "add", "回答は日本語で", "--kind", "constraint", "--global")
    tower("router", "route", "--session", "work", "remember the walrus")
    tower("router", "route", "--session", "work", "--target", "beta", "which port has staging?")
    tower("session", "close", "work")
    tower("router", "route", "--target", "alpha", "now ask")
    tower("router", "route", "--target", "echo", "-", text="a long line, überall\n" * 8000)

    def hand(to: str, subject: str) -> str:
        fields = ["--from", "me", "--to", to, "--subject", subject, "--action", "Do"]
        return str(tower("handoff", "create", *fields)["id"])

    tower("handoff", "wait", hand("beta", "Flaky test"))
    tower("handoff", "block", hand("ops", "Disk"), "--reason", "No access")
    hand("ops", "Still open")
    tower("run", "--no-apply", "--check", "test -f done.txt", "the kept task")
    tower("run", "--attempts", "1", "--check", "false", "the failed task")
    tower("run", "--check", "test -f done.txt", "the applied task")
    return {
        "party": tower("token", "create", "ci", "--approve-edits")["token"],
        "owner": tower("token", "create", "--owner")["token"],
    }


def questions() -> list[list[str]]:
    asked = [["session", "list"], ["memory", "list", "--all"], ["memory", "search", "staging"]]
    asked += [["handoff", "list"], ["handoff", "outbox"], ["task", "list"], ["token", "list"]]
    asked += [["session", "export", row["id"]] for row in tower("session", "list")]
    asked += [["handoff", "show", row["id"]] for row in tower("handoff", "list")]
    return asked + [["task", "diff", row["id"]] for row in tower("task", "list")]


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    is_passing = entry.name.startswith(("tower/cache", "tower/run", "project/.git/hooks"))
    return None if is_passing else entry


def main(program: str, agent: str, archive: str) -> None:
    ROOT.mkdir()
    try:
        for folder in ("bin", "home", "project"):
            (ROOT / folder).mkdir()
        shutil.copy(program, ROOT / "bin/tower")
        shutil.copy(agent, ROOT / "bin/chaos")
        tokens = fill()
        answers = [{"args": args, "answer": tower(*args)} for args in questions()]
        facts = {"root": str(ROOT), "tokens": tokens, "answers": answers}
        (ROOT / "facts.json").write_text(json.dumps(facts))
        with tarfile.open(archive, "w:gz") as packed:
            for name in ("tower", "project", "facts.json"):
                packed.add(ROOT / name, name, filter=anonymous)
    finally:
        shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(*sys.argv[1:])
