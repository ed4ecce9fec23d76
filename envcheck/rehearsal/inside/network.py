"""Notice a connection that failed, even if the script hides the error."""

from __future__ import annotations

from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

failed_hosts: list[str] = []


def watch() -> None:
    after_import("socket", tested="Python 3.10 to 3.12")(_note_failures)


def _note_failures(socket: Any) -> None:
    @instead_of(socket, "getaddrinfo")
    def look_up(original: Any, host: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(host, *args, **kwargs)
        except OSError:
            failed_hosts.append(str(host))
            raise

    @instead_of(socket.socket, "connect")
    def connect(original: Any, connection: Any, address: Any) -> None:
        try:
            original(connection, address)
        except BlockingIOError:
            raise
        except OSError:
            failed_hosts.append(str(address[0] if isinstance(address, tuple) else address))
            raise
