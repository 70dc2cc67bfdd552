"""Reading a terminal, including what a full-screen agent has scrolled out of sight."""

import time

import ansi
from tmux import COLUMNS, ROWS, Terminal, View
from wire import Json

WHEEL_UP, WHEEL_DOWN, NOTCHES = 64, 65, 3
# Longer than Herdr's 120 ms, so that a loaded test machine does not cut a history short.
REDRAW_SECONDS = 0.3


def rows_asked(params: Json) -> int:
    return min(int(params.get("lines", 80)), 1000)


def needs_scrolling(view: View, params: Json) -> bool:
    plain = params.get("format") != "ansi"
    recent = params["source"].startswith("recent")
    return bool(view.alternate and plain and recent and rows_asked(params) > ROWS)


def trimmed(rows: list[str]) -> list[str]:
    end = len(rows)
    while end and not rows[end - 1].strip():
        end -= 1
    return rows[:end]


def as_text(rows: list[str]) -> str:
    return "".join(row.rstrip(" ") + "\n" for row in trimmed(rows))


def read(terminal: Terminal, view: View, params: Json) -> tuple[str, bool]:
    """The text, and whether there is more above it."""
    source, count = params["source"], rows_asked(params)
    styled = params.get("format") == "ansi" and source != "detection"
    flags = (["-e", "-N"] if styled else []) + (["-J"] if source == "recent_unwrapped" else [])
    recent = source.startswith("recent")
    # Recent rows are counted from the bottom of the screen, blank or not.
    rows = terminal.capture(max(ROWS - count, -view.history) if recent else 0, flags)
    rows = trimmed(ansi.restyle(rows) if styled else rows)
    truncated = (view.history + ROWS if recent else len(rows)) > count
    rows = rows[-count:] if count else []
    text = "\r\n".join(rows) if styled else as_text(rows)
    # Herdr ends unwrapped text without a newline, unless it had to scroll for it.
    return text.removesuffix("\n") if source == "recent_unwrapped" else text, truncated


def turn_wheel(terminal: Terminal, view: View, button: int, before: list[str]) -> list[str]:
    """The screen once the program has redrawn it, or has let the time for that pass."""
    x, y = COLUMNS // 2, ROWS // 2
    legacy = b"\x1b[M" + bytes([32 + button, 32 + x, 32 + y])
    terminal.write((f"\x1b[<{button};{x};{y}M".encode() if view.sgr_mouse else legacy) * NOTCHES)
    deadline, last = time.monotonic() + REDRAW_SECONDS, before
    while time.monotonic() < deadline:
        time.sleep(0.015)
        rows = terminal.view().rows
        if rows == last != before:
            break
        last = rows
    return last


def uncovered(old: list[str], new: list[str]) -> tuple[int, list[str]] | None:
    """Where the scrolling area starts, and the rows that scrolling up brought into it."""
    top = next(index for index in range(ROWS) if old[index] != new[index])

    def agreement(shift: int) -> int:
        return sum(1 for a, b in zip(old[top:], new[top + shift :]) if a and a == b)

    shift = max(range(1, ROWS), key=agreement)
    if not agreement(shift):
        return None
    # Rows that merely look unchanged, such as blank ones, belong to the area too.
    while top and old[top - 1] == new[top - 1 + shift]:
        top -= 1
    return top, new[top : top + shift]


def scroll_back(terminal: Terminal, view: View, count: int) -> tuple[str, bool] | None:
    """Pages up with the wheel and back down. None if the pages cannot be joined."""
    page = turn_wheel(terminal, view, WHEEL_DOWN, view.rows)
    if page != view.rows:
        # Somebody has scrolled up; their place is kept.
        turn_wheel(terminal, view, WHEEL_UP, page)
        return None
    history, turns, at_top, joined = list(page), 0, False, True
    deadline = time.monotonic() + 15
    while len(history) < count and joined and time.monotonic() < deadline:
        above = turn_wheel(terminal, view, WHEEL_UP, page)
        if at_top := above == page:
            break
        found = uncovered(page, above)
        page, turns, joined = above, turns + 1, found is not None
        if found:
            history[found[0] : found[0]] = found[1]
    for _ in range(turns + 2):
        if page != view.rows:
            page = turn_wheel(terminal, view, WHEEL_DOWN, page)
    return (as_text(history[-count:]), not at_top or len(history) > count) if joined else None
