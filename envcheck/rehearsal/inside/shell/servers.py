"""A generation server: the real one where vLLM can run, and else one that only answers "ready"."""

from __future__ import annotations

import os
import re
import subprocess
import time
from pathlib import Path

from .. import events
from ..settings import REAL_TENSOR_PARALLEL, scratch, settings

COMMANDS = {"trl": "vllm-serve", "vllm": "serve", "swift": "rollout"}
_PARALLEL = re.compile(r"(--(tensor|data|pipeline)[-_]parallel[-_]size|-([tdp])p)(?:=(\d+))?")


def is_server(name: str, words: list[str]) -> bool:
    return words[:1] == [COMMANDS.get(name)]


def serve(program: str, words: list[str]) -> int:
    if not settings().real_engine or words[0] == COMMANDS["swift"]:
        return _only_answer(words)
    (scratch() / "server").touch()
    server = subprocess.Popen([program, *_on_one_rank(words)])
    while server.poll() is None and not _training_is_over():
        time.sleep(0.5)
    if server.poll() is None:
        server.terminate()
        return 0
    return server.returncode


def _on_one_rank(words: list[str]) -> list[str]:
    words = list(words)
    for position, word in enumerate(words):
        flag = _PARALLEL.fullmatch(word)
        if flag and (flag[4] or position + 1 < len(words)):
            if (flag[2] or flag[3]).startswith("t"):
                (scratch() / REAL_TENSOR_PARALLEL).write_text(flag[4] or words[position + 1])
            words[position if flag[4] else position + 1] = f"{flag[1]}=1" if flag[4] else "1"
    return words


def _training_is_over() -> bool:
    """A script may wait for its server to end, which a real one never does."""
    trained = scratch() / "trained"
    return trained.exists() and not Path(f"/proc/{trained.read_text() or os.getpid()}").exists()


def _only_answer(words: list[str]) -> int:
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
