"""`envcheck verify`."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from envcheck.commands.inputs import StrPath, chosen_rules, collect, silent
from envcheck.errors import InputError
from envcheck.records.findings import Report


def verify(
    folder: StrPath | None = None,
    *,
    python: StrPath | None = None,
    image: bool = False,
    stages: Iterable[str] = (),
    model: StrPath | None = None,
    require_gpu: bool = False,
    timeout: float | None = None,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    progress: Callable[[str], None] = silent,
) -> Report:
    """Run tiny GRPO steps in an environment, or in a fresh one or an image built from a lock folder."""
    from envcheck.probe.interpreter import find_python
    from envcheck.stages.causes import report_of
    from envcheck.stages.runner import checked_selection, run_stages

    plan = checked_selection(stages, timeout, require_gpu, None if model is None else os.fspath(model))
    if image and (folder is None or python is not None):
        raise InputError("--image builds a lock folder's Dockerfile, so it takes the folder and no --python")
    chosen = chosen_rules(ignore, rules)
    if folder is None:
        results = run_stages(find_python(python), plan, progress)
        return report_of(results, lambda: collect(python, None), chosen)

    from envcheck.locking.install import verify_image, verify_lock

    if image:
        return verify_image(Path(folder), plan, chosen, progress)
    return verify_lock(Path(folder), None if python is None else find_python(python), plan, chosen, progress)
