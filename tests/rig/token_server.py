#!/usr/bin/env python3
"""Stands in for the vendors' sign-in servers, so that real agents can renew a token in the rig.

usage: token_server.py FOLDER

Prints its port. It answers plain requests, and as an HTTPS proxy it poses as Anthropic's server
with the certificate that it writes to FOLDER/cert.pem. Like the real ones, it takes a refresh
token only once.
"""

import base64
import json
import ssl
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOST = "platform.claude.com"
FOLDER = Path(sys.argv[1])
CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
SPENT: set[str] = set()


def web_token(claims: dict[str, object]) -> str:
    body = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"e30.{body}.c2ln"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self) -> None:
        if not self.path.startswith(f"{HOST}:"):
            return self.send_error(403)
        self.send_response(200)
        self.end_headers()
        self.request = CONTEXT.wrap_socket(self.connection, server_side=True)
        self.setup()

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if request["refresh_token"] in SPENT:
            return self.send_error(400)
        SPENT.add(request["refresh_token"])
        tokens = {
            "access_token": web_token({"exp": 4_000_000_000}),
            "refresh_token": "renewed-refresh-token",
            "expires_in": 28800,
            "scope": "user:inference user:profile",
        }
        body = json.dumps(tokens).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    cert, key = FOLDER / "cert.pem", FOLDER / "key.pem"
    subject = ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
    files: list[str | Path] = ["-out", cert, "-keyout", key]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
    subprocess.run(command, check=True, capture_output=True)
    CONTEXT.load_cert_chain(cert, key)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
