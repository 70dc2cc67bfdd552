"""Which agent runs in a terminal, and what it seems to be doing."""

import os
import re

import procs

KINDS = ("codex", "gemini", "opencode", "claude", "copilot", "grok", "pi")
# Node 24 calls itself MainThread, so a script under it goes unrecognised, as in Herdr.
INTERPRETER = re.compile(r"node|bun|python[0-9.]*|(ba|da|z)?sh")

# The first match wins. Like Herdr's rules, these miss trust and login dialogs,
# and words in a conversation can trip them.
RULES = [
    ("codex", "title", "action required", "blocked"),
    ("codex", "screen", "enter to confirm or esc", "blocked"),
    ("codex", "title", "^[\u2801-\u28ff]", "working"),
    ("codex", "screen", "esc to interrupt", "working"),
    ("gemini", "screen", "│ (allow execution|apply this change)", "blocked"),
    ("gemini", "screen", "esc to cancel", "working"),
    ("opencode", "screen", "△ (permission required|always allow)", "blocked"),
    ("opencode", "screen", "esc (again to )?interrupt", "working"),
    ("claude copilot grok pi", "screen", r"do you want to .*\?[\s\S]*1\. yes", "blocked"),
    ("claude copilot grok pi", "title", "^[\u2801-\u28ff]", "working"),
    ("claude copilot grok pi", "screen", r"esc to (interrupt|cancel)|working\.\.\.", "working"),
]


def identify(shell: int) -> str | None:
    for process in procs.members(procs.foreground_group(shell)):
        environment = procs.words(process.pid, "environ")
        names = [e.partition("=")[2] for e in environment if e.startswith("HERDR_AGENT=")]
        names.append(process.name)
        if INTERPRETER.fullmatch(process.name):
            names += map(os.path.basename, procs.words(process.pid, "cmdline")[1:2])
        for name in names:
            if name in KINDS:
                return name
    return None


def state(kind: str, title: str, rows: list[str]) -> str:
    places = {"title": title, "screen": "\n".join(rows)}
    for kinds, place, pattern, verdict in RULES:
        if kind in kinds.split() and re.search(pattern, places[place], re.IGNORECASE):
            return verdict
    return "idle"
