"""A process that outlives the server to clean up, since SIGKILL runs no handler."""

import ctypes
import os
import shutil
import signal
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import procs

PR_SET_CHILD_SUBREAPER = 36


class Keeper:
    """Runs `start` in a child that adopts all it spawns. Create it before any thread."""

    def __init__(self, start: Callable[[], None], scratch: Path) -> None:
        lifeline, self.lifeline = os.pipe()
        ready, announce = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self.lifeline)
                keep(start, lifeline, announce)
            except OSError:
                traceback.print_exc()
            finally:
                sweep()
                shutil.rmtree(scratch, ignore_errors=True)
                os._exit(0)
        os.close(lifeline)
        os.close(announce)
        started = os.read(ready, 1)
        os.close(ready)
        if not started:
            raise SystemExit("tmux did not start")

    def finish(self) -> None:
        os.close(self.lifeline)
        os.waitpid(self.pid, 0)


def keep(start: Callable[[], None], lifeline: int, announce: int) -> None:
    os.setsid()
    # Orphans come to this process, so even a daemon started in a pane stays a descendant.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    start()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Whoever reads the server's output must see it end with the server.
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    os.write(announce, b".")
    os.read(lifeline, 1)


def sweep() -> None:
    deadline = time.monotonic() + 5
    while (left := procs.descendants(os.getpid())) and time.monotonic() < deadline:
        procs.send_signal(left, signal.SIGKILL)
        time.sleep(0.005)
