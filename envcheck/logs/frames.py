"""Whose code a traceback's frames are in."""

import re
from collections.abc import Iterable
from functools import lru_cache

from envcheck.catalog import index
from envcheck.catalog.frameworks import frameworks
from envcheck.diagnose.import_proof.stack import distribution
from envcheck.logs.failures import Frame

_INSTALLED = re.compile(r".*(?:site|dist)-packages/([A-Za-z_]\w*)")
_IMPORT_NAMES = {each.import_name: each.distribution for each in frameworks()}
# Trainers and engines are often run from a checkout.
_CHECKOUT = re.compile(
    rf".*/({'|'.join(_IMPORT_NAMES)}|vllm|sglang|transformers)(?:_compiled_cache)?/"
    r"(?!examples/|recipes?/|scripts/|tests/|(?!__init__|protocol)\w+\.py$)"
)
_FOLDERS = {**_IMPORT_NAMES, "flashinfer": "flashinfer-python"}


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
