"""Change a library just after it is imported, without touching its files."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

Patch = Callable[[Any], None]
Replacement = TypeVar("Replacement", bound=Callable[..., Any])

# It holds this package, and any other whose frames stand between a caller and what it calls.
FOLDER = str(Path(__file__).parents[1])
on_failure: list[Callable[[str], None]] = []  # each is told of a patch that could not be applied
_waiting: dict[str, list[tuple[Patch, str]]] = {}


def after_import(*modules: str, tested: str) -> Callable[[Patch], Patch]:
    """Run the patch on each of these modules. `tested` names the releases on which it has really run."""

    def register(patch: Patch) -> Patch:
        for name in modules:
            if name in sys.modules:
                _apply(patch, tested, sys.modules[name])
            else:
                if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
                    sys.meta_path.insert(0, _Finder())
                _waiting.setdefault(name, []).append((patch, tested))
        return patch

    return register


def instead_of(owner: Any, *names: str) -> Callable[[Replacement], Replacement]:
    """Replace those of these functions or methods that exist. The replacement is given the original first.

    Hand on to it under the name `original`: that is how a failure inside it is told from one of ours.
    """

    def replace(replacement: Replacement) -> Replacement:
        for name in names:
            found = inspect.getattr_static(owner, name, None)
            if isinstance(found, (classmethod, staticmethod)):
                setattr(owner, name, type(found)(_joined(replacement, found.__func__)))
            elif isinstance(found, property):
                setattr(owner, name, property(_joined(replacement, found.fget), found.fset))
            elif found is not None:
                setattr(owner, name, _joined(replacement, found))
        return replacement

    return replace


def caller() -> FrameType:
    """The frame that called the patched function."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(FOLDER):
        frame = frame.f_back
    return frame


def is_installed(module: str) -> bool:
    return module in sys.modules or importlib.util.find_spec(module) is not None


def _joined(replacement: Callable[..., Any], original: Any) -> Callable[..., Any]:
    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    return patched


def _apply(patch: Patch, tested: str, module: Any) -> None:
    try:
        patch(module)
    except Exception as error:
        traceback.print_exc()
        why = f"envcheck could not patch {module.__name__} ({error!r}). That patch was tested on {tested}."
        for tell in on_failure:
            tell(why)


class _Loader:
    """Wraps a module's loader until the module runs."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def exec_module(self, module: Any) -> None:
        original = module.__loader__ = module.__spec__.loader = self._original
        name = module.__spec__.name
        original.exec_module(module)
        # A lazy package has put another object in its place.
        for patch, tested in _waiting.pop(name, ()):
            _apply(patch, tested, sys.modules.get(name, module))


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path:
            is_other = not isinstance(finder, _Finder) and hasattr(finder, "find_spec")
            spec = finder.find_spec(name, path, target) if is_other else None
            if spec and spec.loader:
                spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None
