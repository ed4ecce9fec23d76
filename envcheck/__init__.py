"""Find what will break a GRPO run before it starts.

What `__all__` names is public, as docs/api.md describes it. Every module below is private.
No function prints or exits, and each raises ValueError on bad input. They share these keywords.

The environment:

:param python: The interpreter or environment to inspect. By default the active venv or conda
    environment, or else the python on PATH.
:param dump: A snapshot or a listing, such as pip freeze's, to read instead. ``"-"`` is standard input.

The target, each of which replaces what was found:

:param gpu: Such as ``"8xA100-80GB"``, or ``"none"``.
:param driver: NVIDIA's driver, such as ``"535.104.05"``.
:param python_version: Such as ``"3.11"``.
:param glibc: Such as ``"2.31"``.
:param arch: ``"x86_64"`` or ``"aarch64"``.
:param machine: A machine in envcheck.toml, which supplies those of the above that are left out.

The rules:

:param ignore: The ids of rules to skip.
:param rules: Folders of your own rules.
"""

# The command runs this file before it can handle Ctrl-C, so nothing loads until it is used, not even typing.
TYPE_CHECKING = False

__all__ = [
    "Finding",
    "Report",
    "check",
    "diff",
    "doctor",
    "explain",
    "fit",
    "lock",
    "rehearse",
    "snapshot",
    "verify",
]

if TYPE_CHECKING:
    from envcheck.api import (
        Finding,
        Report,
        check,
        diff,
        doctor,
        explain,
        fit,
        lock,
        rehearse,
        snapshot,
        verify,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'envcheck' has no attribute {name!r}")
        from envcheck import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return __all__
