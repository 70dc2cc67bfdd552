"""Processes, as /proc shows them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    parent: int
    group: int
    session: int
    foreground_group: int


def read(pid: int, part: str) -> str:
    try:
        with open(f"/proc/{pid}/{part}", "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def words(pid: int, part: str) -> list[str]:
    text = read(pid, part)
    return text.removesuffix("\0").split("\0") if text else []


def cwd(pid: int) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/cwd")
    except OSError:
        return None


def find(pid: int) -> Process | None:
    """The process, unless it has ended."""
    head, _, tail = read(pid, "stat").rpartition(") ")
    if not tail or tail[0] in "ZX":
        return None
    parent, group, session, _tty, foreground = map(int, tail.split()[1:6])
    return Process(pid, head.partition("(")[2], parent, group, session, foreground)


def everyone() -> list[Process]:
    return [p for name in os.listdir("/proc") if name.isdigit() and (p := find(int(name)))]


def foreground_group(shell: int) -> int:
    process = find(shell)
    return process.foreground_group if process and process.foreground_group > 0 else shell


def members(group: int) -> list[Process]:
    return [process for process in everyone() if process.group == group]


def descendants(root: int) -> list[int]:
    table, found = everyone(), [root]
    for pid in found:
        found.extend(process.pid for process in table if process.parent == pid)
    return found[1:]


def send_signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
