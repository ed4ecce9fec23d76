"""The stages, run in another interpreter."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

from envcheck.errors import InputError
from envcheck.stages.assembly import standalone_script
from envcheck.stages.script.outcome import Result
from envcheck.stages.script.policy import model_argument
from envcheck.stages.script.sequence import DEFAULT_TIMEOUT, STAGES, Selection, run_selection

__all__ = ["Selection", "checked_selection", "run_stages"]

_WEEK = 7 * 24 * 3600


def checked_selection(
    names: Iterable[str], timeout: float | None, require_gpu: bool, model: str | None
) -> Selection:
    names = (names,) if isinstance(names, str) else tuple(names)
    for name in names:
        if name not in STAGES:
            near = get_close_matches(name, STAGES, n=1)
            hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(STAGES)}"
            raise InputError(f"there is no stage {name!r}; {hint}")
    if timeout is not None and not 0 < timeout <= _WEEK:
        raise InputError(f"--timeout takes seconds, above 0 and up to a week, not {timeout:g}")
    try:
        model = None if model is None else model_argument(model)
    except (ValueError, OSError, RuntimeError):
        raise InputError(
            "--model takes a folder that exists, or a name on the Hub such as Qwen/Qwen2.5-0.5B"
        ) from None
    return Selection(names, timeout or DEFAULT_TIMEOUT, require_gpu, model)


def run_stages(
    python: Path, selection: Selection, progress: Callable[[str], None], modules: Sequence[str] = ()
) -> dict[str, Result]:
    """`modules` are those that a repository's entry points import."""
    try:
        # Not resolve(): a venv's interpreter is a link, and its target knows nothing of the venv.
        return dict(run_selection(selection, str(python.absolute()), standalone_script(modules), progress))
    except OSError as error:
        raise InputError(f"cannot run the stages with {python}: {error.strerror}") from error
