"""A tiny agent for check.py. Its first argument picks what it does; none means a chat."""

import ctypes
import os
import sys
import termios
import time
import tty
from pathlib import Path

CLEAR, PR_SET_NAME = "\x1b[H\x1b[2J", 15


def draw(*rows: str) -> None:
    print(CLEAR + "\r\n".join(rows), end="", flush=True)


def chat() -> None:
    def work(said: str) -> None:
        draw(said, "esc to cancel")
        time.sleep(1)

    draw("stub agent", "> ")
    while True:
        said = f"you: {input()}"
        work(said)
        if "crash" in said:
            return draw()
        if "ask" in said:
            draw("stub agent", said, "reply: ok", "│ Allow execution", "> ")
            input()
            work(said)
        draw(said, "reply: ok", "> ")


def pager() -> None:
    """150 rows between a fixed header and composer; "w" makes it look busy."""
    tty.setraw(0)
    print("\x1b[?1049h\x1b[?1000h\x1b[?1006h", end="")
    rows, top, footer = [f"row {n}" if n % 5 else "" for n in range(150)], 114, "ready"
    while True:
        draw("header", *rows[top : top + 36], "> composer", footer)
        got = os.read(0, 4096)
        top = min(max(top + 3 * (got.count(b"<65;") - got.count(b"<64;")), 0), 114)
        if b"w" in got:
            footer = "esc to interrupt"


def echo() -> None:
    """Shows the bytes it gets; "!" makes it ask for bracketed paste."""
    tty.setraw(0, termios.TCSANOW)
    got = b""
    while True:
        print("\x1b[?2004h" if b"!" in got else "", end="")
        draw(f"got {got!r}")
        got += os.read(0, 4096)


def main() -> None:
    mode, *rest = sys.argv[1:] or ["chat"]
    if mode == "show":
        print(Path(rest[0]).read_text(encoding="utf-8"), end="", flush=True)
        input()
    elif mode == "node24":
        ctypes.CDLL(None).prctl(PR_SET_NAME, b"MainThread", 0, 0, 0)
    {"pager": pager, "echo": echo}.get(mode, chat)()


main()
