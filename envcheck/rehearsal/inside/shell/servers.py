"""A generation server that only answers "ready", for the script that waits for one."""

from __future__ import annotations

import re

from .. import events
from ..settings import scratch

COMMANDS = {"trl": "vllm-serve", "vllm": "serve", "swift": "rollout"}


def is_server(name: str, words: list[str]) -> bool:
    return words[:1] == [COMMANDS.get(name)]


def serve(words: list[str]) -> int:
    from http.server import BaseHTTPRequestHandler, HTTPServer

    class Ready(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"status": "ok"}')

    events.stand_in("The generation server was not started, and its flags were not checked.", topic="vllm")
    port = re.search(r"--port[ =](\d+)", " ".join(words))
    server = HTTPServer(("", int(port[1]) if port else 8000), Ready)
    server.timeout = 0.5
    print("Application startup complete.", flush=True)  # uvicorn's line, which scripts look for
    while not (scratch() / "trained").exists():
        server.handle_request()
    return 0
