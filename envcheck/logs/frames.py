"""Whose code a traceback's frames are in."""

import re
from collections.abc import Iterable
from functools import lru_cache

from envcheck.catalog import index
from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.providers import distribution
from envcheck.logs.failures import Frame

_INSTALLED = re.compile(r".*(?:site|dist)-packages/([A-Za-z_]\w*)")
_IMPORT_NAMES = {each.import_name: each.distribution for each in frameworks()}
# Trainers and engines are often run from a checkout.
_CHECKOUT = re.compile(
    rf"(?:.*/)?({'|'.join(_IMPORT_NAMES)}|vllm|sglang|transformers|megatron(?=/core/))(?:_compiled_cache)?/"
    r"(?!examples/|recipes?/|scripts/|tests/|(?!__init__|protocol)\w+\.py$)"
)
_FOLDERS = {**_IMPORT_NAMES, "flashinfer": "flashinfer-python", "megatron": "megatron-core"}
# The standard library, console scripts, and code that was generated or downloaded with a model.
_NOBODYS = re.compile(
    r"^<|\.px[di]$|\.pyx$|(?i:/lib/)python3\.\d+/|\\Lib\\|/bin/[\w-]+$|/(?:torchinductor_|\.cache/|transformers_modules/)"
    r"|^(?:torch|ray|accelerate|deepspeed|hydra)/"
)
# These only pass on a look-up, or make a check that their caller asked for.
_FORWARDING = ("__getattr__", "_get_module", "import_module", "_gcd_import", "_find_and_load")
_CHECKS_FOR_OTHERS = "transformers/utils/versions.py"


def package_named(module: str) -> str:
    """The distribution that a module's name suggests."""
    top = module.partition(".")[0]
    return "flash-attn" if top.startswith("flash_attn") else _FOLDERS.get(top) or distribution(top)


@lru_cache(maxsize=4096)
def package_at(path: str) -> str | None:
    path = path.replace("\\", "/")
    if "unsloth_compiled_cache/" in path:
        return "unsloth"
    found = _INSTALLED.match(path) or _CHECKOUT.match(path)
    return package_named(found[1]) if found else None


def packages_in(frames: Iterable[Frame]) -> list[str]:
    """The indexed packages that the frames are in, innermost first."""
    found = dict.fromkeys(package_at(frame.path) for frame in reversed(list(frames)))
    return [name for name in found if name and name in index.packages()]


def is_own(frame: Frame) -> bool:
    """Whether the frame is in the user's project, and not in something that it installed."""
    return package_at(frame.path) is None and not _NOBODYS.search(frame.path)


def own_frame(frames: Iterable[Frame]) -> Frame | None:
    """The deepest frame of the user's own code."""
    return next(filter(is_own, reversed(list(frames))), None)


def askers(frames: Iterable[Frame]) -> list[Frame]:
    """The frames that may have asked for what failed, innermost first."""
    return [
        frame
        for frame in reversed(list(frames))
        if frame.function not in _FORWARDING and frame.path[0] != "<" and _CHECKS_FOR_OTHERS not in frame.path
    ]


def caller(frames: Iterable[Frame], past: str | None = None) -> str | None:
    """The package that asked, other than `past`. None for the user's own code."""
    packages = [package_at(frame.path) for frame in askers(frames)]
    return next((name for name in packages if not past or name != past), packages[0] if packages else None)


def place(frame: Frame) -> str:
    """A frame as "trl/trainer/utils.py:12": a package's file from its top folder, and any other by name."""
    path = frame.path.replace("\\", "/")
    found = _INSTALLED.match(path) or _CHECKOUT.match(path)
    file = path[found.start(1) :] if found else path.rpartition("/")[2]
    return f"{file}:{frame.line}" if frame.line else file
