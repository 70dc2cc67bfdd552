"""A stand-in in a throwaway home, and a client for it."""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wire import Json

HERE = Path(__file__).resolve().parent
RECORDINGS = HERE / "recordings"


def same(got: object, wanted: object, where: str = "") -> None:
    if got != wanted:
        raise AssertionError(f"{where}: got {got!r:.600}, wanted {wanted!r:.600}")


def eventually(check: Callable[[], None]) -> None:
    deadline = time.monotonic() + 8
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.03)


class Connection:
    def __init__(self, path: Path, message: object = None) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(15)
        self.socket.connect(str(path))
        self.lines = self.socket.makefile("rb")
        if message is not None:
            self.send(message)

    def send(self, message: object) -> None:
        text = message if isinstance(message, str) else json.dumps(message)
        self.socket.sendall(text.encode() + b"\n")

    def receive(self) -> Any:
        """The next message, or None once the server has hung up."""
        try:
            return json.loads(self.lines.readline() or "null")
        except ConnectionResetError:
            return None


class Herdr:
    def __init__(self, home: Path, tools: str = "") -> None:
        self.home, self.bin = home, home / "bin"
        self.socket, self.log = home / "herdr.sock", home / "log"
        self.bin.mkdir(parents=True)
        # PATH is this folder alone, so that no real agent can be started.
        for tool in ["tmux", "sh", *tools.split()]:
            (self.bin / tool).symlink_to(shutil.which(tool) or sys.exit(f"{tool} is needed"))
        for kind in ("codex", "gemini", "opencode"):
            fake = self.bin / kind
            fake.write_text(f"#!{sys.executable} -S\n{(HERE / 'fake_agent.py').read_text()}")
            fake.chmod(0o755)
        self.env = {"HOME": str(home), "PATH": str(self.bin), "TMPDIR": str(home)}
        if "bash" in tools:
            (home / ".bashrc").write_text(
                "PS1='$ '; unset PROMPT_COMMAND HISTFILE; unset -f command_not_found_handle\n"
            )
            self.env["SHELL"] = str(self.bin / "bash")
        self.start()

    def start(self, *options: str) -> None:
        argv = [sys.executable, str(HERE / "server.py"), str(self.socket), "--log", str(self.log)]
        self.process = subprocess.Popen(
            [*argv, *options], env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.process.stdout and self.process.stdout.readline(), "the server did not start"

    def stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait(10)

    def ask(self, method: str, **params: object) -> Json:
        """The result, or the error."""
        reply = Connection(self.socket, {"id": "x", "method": method, "params": params}).receive()
        return dict(reply.get("result") or reply["error"])

    def screen(self, pane: str, source: str = "visible", **params: object) -> str:
        return str(self.ask("pane.read", pane_id=pane, source=source, **params)["read"]["text"])

    def shows(self, pane: str, text: str) -> None:
        def check() -> None:
            screen = self.screen(pane)
            assert text in screen, f"{text!r} is not in {screen!r}"

        eventually(check)

    def has(self, pane: str, **fields: object) -> None:
        def check() -> None:
            info = self.ask("pane.get", pane_id=pane)["pane"]
            same({key: info.get(key) for key in fields}, fields, pane)

        eventually(check)

    def run(self, command: str) -> str:
        """Runs a command in a new workspace, and returns its pane."""
        pane: str = self.ask("workspace.create")["root_pane"]["pane_id"]
        self.ask("pane.send_input", pane_id=pane, text=command, keys=["enter"])
        return pane
