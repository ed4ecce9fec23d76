"""Loggers, installers and generation servers are stood in for."""

from __future__ import annotations

import sys
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

from . import events

# transformers' callbacks for loggers that need an account or a server.
REMOTE_LOGGERS = (
    "CometCallback", "MLflowCallback", "NeptuneCallback", "ClearMLCallback", "DagsHubCallback",
    "SwanLabCallback", "TrackioCallback", "AzureMLCallback",
)  # fmt: skip


def note_logger(name: str) -> None:
    events.stand_in(f"Nothing was sent to {name}, and its login was not tried.")


@after_import("wandb", "swanlab", tested="wandb 0.32")
def _switch_off_logger(logger: Any) -> None:
    @instead_of(logger, "init")
    def init(original: Any, *args: Any, **kwargs: Any) -> Any:
        note_logger(logger.__name__)
        return original(*args, **{**kwargs, "mode": "disabled"})

    instead_of(logger, "login")(lambda *_, **__: True)


@after_import("openai_harmony", tested="openai-harmony 0.0.8")
def _put_off_download(harmony: Any) -> None:
    """verl 0.7.0 loads gpt-oss's vocabulary on import, whatever the model is."""

    @instead_of(harmony, "load_harmony_encoding")
    def load(original: Any, name: Any) -> Any:
        class OnFirstUse:
            def __getattr__(self, attribute: str) -> Any:
                return getattr(original(name), attribute)

        events.stand_in("The run downloads gpt-oss's vocabulary, and that was not tried.")
        return OnFirstUse()


@after_import("pip._internal.cli.main", tested="pip 26")
def _record_installs(pip: Any) -> None:
    @instead_of(pip, "main")
    def main(original: Any, args: list[str] | None = None) -> Any:
        words = sys.argv[1:] if args is None else args
        if {"install", "uninstall", "download"}.isdisjoint(words):
            return original(args)
        events.stand_in(f"This was not run: pip {' '.join(words)}", topic="installer")
        return 0
