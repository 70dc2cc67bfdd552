#!/usr/bin/env python3
"""A stand-in for Herdr's socket API, with real terminals. Runs until stdin closes or SIGTERM."""

import argparse
import json
import os
import select
import signal
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import agents
import methods
import store
import wire
from events import Subscription
from keeper import Keeper
from model import State
from tmux import Tmux
from wire import Json, Refusal

LINE_BYTES, LINE_SECONDS = 1 << 20, 5
DETECT_SECONDS, EVENT_SECONDS = 0.3, 0.1


def receive(connection: socket.socket) -> bytes | None:
    """The first line, unless it is too long or too late."""
    data, deadline = b"", time.monotonic() + LINE_SECONDS
    while b"\n" not in data and len(data) <= LINE_BYTES:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (chunk := connection.recv(1 << 16)):
            return None
        data += chunk
    connection.settimeout(LINE_SECONDS)
    line = data.partition(b"\n")[0]
    return line if len(line) <= LINE_BYTES else None


def send(connection: socket.socket, message: Json) -> None:
    text = json.dumps(message, ensure_ascii=False, separators=(",", ":"))
    connection.sendall(text.encode(errors="replace") + b"\n")


def record(log: Path, line: bytes) -> None:
    try:
        entry = json.loads(line)
    except ValueError:
        entry = line.decode(errors="replace")
    with log.open("ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")


def answer(state: State, line: bytes) -> tuple[Json, list[Subscription] | None]:
    request_id = ""
    try:
        request_id, method, params = wire.parse(line)
        if method != "events.subscribe":
            return {"id": request_id, "result": methods.call(state, method, params)}, None
        with state.lock:
            wanted = [Subscription(state, *each) for each in enumerate(params["subscriptions"])]
        return {"id": request_id, "result": {"type": "subscription_started"}}, wanted
    except Refusal as refusal:
        request_id = "" if refusal.code == "invalid_request" else request_id + refusal.id_suffix
        error = {"code": refusal.code, "message": str(refusal)}
    except (OSError, ValueError) as failure:
        error = {"code": "internal_error", "message": str(failure)}
    return {"id": request_id, "error": error}, None


def serve(state: State, connection: socket.socket, log: Path | None) -> None:
    with connection, suppress(OSError):
        if (line := receive(connection)) is None:
            return
        if log:
            record(log, line)
        reply, subscriptions = answer(state, line)
        send(connection, reply)
        while subscriptions is not None:
            with state.lock:
                due = [subscription.take(state) for subscription in subscriptions]
            for event in filter(None, due):
                send(connection, event)
            # Anything from the client, even a half-close, ends the stream.
            if select.select([connection], [], [], EVENT_SECONDS)[0]:
                connection.recv(1 << 16)
                return


def accept(state: State, listener: socket.socket, log: Path | None) -> None:
    while True:
        threading.Thread(target=serve, args=(state, listener.accept()[0], log)).start()


def watch(state: State) -> None:
    while True:
        time.sleep(DETECT_SECONDS)
        # A pane, or the folder of the socket, may vanish at any moment.
        with state.lock, suppress(OSError):
            methods.reap(state)
            for pane in state.panes:
                if pane.scrolling.acquire(timeout=0.02):
                    with suppress(OSError, ValueError):
                        agents.observe(state, pane)
                    pane.scrolling.release()
            store.save(state)


def listen(path: Path) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) == 0:
            raise SystemExit(f"a server already listens on {path}")
    if path.is_socket():
        path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen(128)
    return listener


def wait_for_stop(signals: int) -> None:
    while signals not in select.select([0, signals], [], [])[0] and os.read(0, 4096):
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("socket", type=Path)
    parser.add_argument("--protocol", type=int, default=20, metavar="N")
    parser.add_argument("--log", type=Path, metavar="FILE", help="append each request here")
    args = parser.parse_args()
    path: Path = args.socket.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    # Named by pid, as a killed server's tmux may still be ending when the next one starts.
    tmux = Tmux(path.with_name(f"t{os.getpid()}"))
    keeper = Keeper(tmux.start, tmux.folder)

    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)

    state, listener = State(path, tmux, args.protocol), listen(path)
    store.restore(state)
    threading.Thread(target=accept, args=(state, listener, args.log), daemon=True).start()
    threading.Thread(target=watch, args=(state,), daemon=True).start()
    print(f"listening on {path}", flush=True)
    wait_for_stop(signals)

    # Never released, or the dying shells would be saved as closed panes.
    state.lock.acquire()
    with suppress(OSError):
        store.save(state)
    path.unlink(missing_ok=True)
    keeper.finish()
    os._exit(0)


if __name__ == "__main__":
    main()
