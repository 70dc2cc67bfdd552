"""Herdr's key names as the bytes an xterm sends."""

from wire import Refusal

NAMED = {
    "enter": "\r", "return": "\r", "esc": "\x1b", "escape": "\x1b", "tab": "\t",
    "backspace": "\x7f", "bs": "\x7f", "space": " ", "minus": "-", "plus": "+", "comma": ",",
    "period": ".", "slash": "/", "backslash": "\\", "quote": "'", "double_quote": '"',
    "semicolon": ";", "colon": ":", "percent": "%", "ampersand": "&", "backtick": "`",
}
ALIASES = {"+": "plus", "C-c": "ctrl+c", "c-c": "ctrl+c"}
ARROWS = {"up": "A", "down": "B", "right": "C", "left": "D"}
FUNCTION = {
    f"f{number}": code
    for number, code in enumerate(
        ["OP", "OQ", "OR", "OS", "[15~", "[17~", "[18~", "[19~", "[20~", "[21~", "[23~", "[24~"], 1
    )
}
SHIFT, ALT, CTRL = 1, 2, 4
MODIFIERS = {"shift": SHIFT, "alt": ALT, "option": ALT, "meta": ALT, "ctrl": CTRL, "control": CTRL}


def encode(key: str, application_cursor: bool) -> bytes:
    refusal = Refusal("invalid_key", f"unsupported key {key}")
    *prefixes, base = (part.strip() for part in ALIASES.get(key, key).split("+"))
    if any(prefix.lower() not in MODIFIERS for prefix in prefixes):
        raise refusal
    held, name = sum({MODIFIERS[prefix.lower()] for prefix in prefixes}), base.lower()
    if name in ARROWS:
        lead = f"[1;{held + 1}" if held else "O" if application_cursor else "["
        return f"\x1b{lead}{ARROWS[name]}".encode()
    if name in FUNCTION:
        return f"\x1b{FUNCTION[name]}".encode()
    if name == "tab" and held & SHIFT:
        return b"\x1b[Z"
    char = NAMED.get(name, base)
    if len(char) != 1:
        raise refusal
    if held & CTRL and char.isascii() and (char == " " or "@" <= char.upper() <= "_"):
        char = chr(ord(char) & 0x1F)
    elif held & SHIFT:
        char = char.upper()
    return (("\x1b" if held & ALT else "") + char).encode()
