"""Restyles tmux's output as Herdr writes it: every run starts from a reset."""

import re

SGR = re.compile(r"\x1b\[([0-9;:]*)m")
RESET = "\x1b[0m"
FOREGROUND, BACKGROUND, UNDERLINE_COLOUR = 38, 48, 58
ENDS = {22: (1, 2), 39: (FOREGROUND,), 49: (BACKGROUND,), 59: (UNDERLINE_COLOUR,)}
PALETTES = {30: (FOREGROUND, 0), 40: (BACKGROUND, 0), 90: (FOREGROUND, 8), 100: (BACKGROUND, 8)}


def apply(style: dict[int, str], sequence: str) -> None:
    codes = sequence.split(";")
    while codes:
        code = codes.pop(0)
        number = int(code.partition(":")[0] or 0)
        digit = number % 10
        if number == 0:
            style.clear()
        elif code in ("38", "48", "58"):
            length = 2 if codes[0] == "5" else 4
            style[number] = ";".join([code, *codes[:length]])
            del codes[:length]
        elif number - digit in PALETTES and digit < 8:
            slot, offset = PALETTES[number - digit]
            style[slot] = f"{slot};5;{offset + digit}"
        elif number in ENDS or 23 <= number <= 29:
            for slot in ENDS.get(number, (digit,)):
                style.pop(slot, None)
        else:
            style[number] = code


def restyle(rows: list[str]) -> list[str]:
    # tmux carries a style over from one row to the next.
    style: dict[int, str] = {}
    result = []
    for row in rows:
        line, current = "", ""
        for index, piece in enumerate(SGR.split(row)):
            if index % 2:
                apply(style, piece)
            elif piece:
                wanted = "".join(f"\x1b[{style[slot]}m" for slot in sorted(style))
                line += (RESET + wanted if wanted != current else "") + piece
                current = wanted
        result.append(line + RESET if current else line.rstrip(" "))
    return result
