"""Real terminals. Each is a tmux session of its own, so all keep the full size."""

import os
import secrets
import shlex
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import procs

COLUMNS, ROWS = 94, 39
OPTIONS = {
    "exit-empty": "off",
    "status": "off",
    "history-limit": "10000",
    "default-terminal": "xterm-256color",
    "automatic-rename": "off",
    "scroll-on-clear": "off",
}
MODES = (
    "#{alternate_on} #{mouse_any_flag} #{mouse_sgr_flag} #{keypad_cursor_flag} #{history_size} "
    # tmux titles a new pane with the host's name.
    "#{?#{==:#{pane_title},#{host}},,#{pane_title}}"
)


@dataclass(frozen=True)
class View:
    alternate: bool
    mouse: bool
    sgr_mouse: bool
    application_cursor: bool
    history: int
    title: str
    rows: list[str]


class Tmux:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.program = shutil.which("tmux") or "tmux"

    def run(self, *commands: list[str]) -> str:
        argv = [self.program, "-u", "-f", os.devnull, "-S", str(self.folder / "s")]
        for command in commands:
            argv += [*command, ";"]
        done = subprocess.run(argv[:-1], stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            raise OSError(f"tmux: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout.decode(errors="replace")

    def start(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.run(["start-server"], *(["set", "-gq", *option] for option in OPTIONS.items()))

    def stash(self, data: bytes) -> Path:
        """Data goes through files because tmux limits and rewrites its arguments."""
        path = self.folder / secrets.token_hex(6)
        path.write_bytes(data)
        return path


class Terminal:
    def __init__(self, tmux: Tmux, cwd: str, env: dict[str, str]) -> None:
        self.tmux = tmux
        self.id = f"term_{secrets.token_hex(7)}"
        shell = os.environ.get("SHELL") or "/bin/sh"
        env = {"SHELL": shell, "COLORTERM": "truecolor", **env}
        exports = [shlex.quote(f"{k}={v}") for k, v in env.items() if k.isidentifier()]
        script = (
            "unset TMUX TMUX_PANE TERM_PROGRAM TERM_PROGRAM_VERSION\n"
            f"cd {shlex.quote(cwd)}\nexport {' '.join(exports)}\nexec {shlex.quote(shell)}\n"
        )
        launcher = str(tmux.stash(os.fsencode(script)))
        size = ["-x", str(COLUMNS), "-y", str(ROWS)]
        report = ["-P", "-F", "#{pane_id} #{pane_pid}"]
        self.target, pid = tmux.run(["new", "-d", *size, *report, "/bin/sh", launcher]).split()
        self.pid = int(pid)
        # Until the exec, /proc would show the launcher in place of the shell.
        deadline = time.monotonic() + 1
        while procs.find(self.pid) and time.monotonic() < deadline:
            argv = procs.words(self.pid, "cmdline")
            if argv and launcher not in argv and argv[0] != tmux.program:
                break
            time.sleep(0.002)

    def view(self) -> View:
        modes, *rows = self.tmux.run(
            ["display", "-p", "-t", self.target, MODES], ["capture-pane", "-p", "-t", self.target]
        ).split("\n")[:-1]
        *flags, history, title = modes.split(" ", 5)
        alternate, mouse, sgr, cursor = (flag == "1" for flag in flags)
        # The alternate screen hides the scrollback.
        return View(alternate, mouse, sgr, cursor, 0 if alternate else int(history), title, rows)

    def capture(self, first_row: int, flags: list[str]) -> list[str]:
        command = ["capture-pane", "-p", "-t", self.target, "-S", str(first_row), *flags]
        return self.tmux.run(command).split("\n")[:-1]

    def write(self, raw: bytes, paste: bytes = b"") -> None:
        """Sends `paste`, bracketed if the program asked for that, and `raw` in one go."""
        parts = [(self.tmux.stash(d), f) for d, f in ((paste, "-drp"), (raw, "-dr")) if d]
        loads = [["load-buffer", "-b", path.name, str(path)] for path, _ in parts]
        pastes = [["paste-buffer", f, "-b", path.name, "-t", self.target] for path, f in parts]
        if parts:
            self.tmux.run(*loads, *pastes)
        for path, _ in parts:
            path.unlink()

    def close(self) -> None:
        def signal_all(number: int) -> None:
            procs.send_signal((p.pid for p in procs.everyone() if p.session == self.pid), number)

        with suppress(OSError):
            self.tmux.run(["kill-pane", "-t", self.target])
        signal_all(signal.SIGHUP)
        threading.Timer(0.25, signal_all, [signal.SIGKILL]).start()
