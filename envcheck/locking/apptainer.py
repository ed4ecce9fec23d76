"""A lock's apptainer.def: https://apptainer.org/docs/user/latest/definition_files.html"""

from collections.abc import Sequence

from envcheck.locking.context import NEVER, Context
from envcheck.locking.dockerfile import as_argument
from envcheck.locking.install_script import quoted
from envcheck.locking.steps import Step
from envcheck.locking.system import files_to_install, image_values
from envcheck.locking.templates import render
from envcheck.records.facts import Facts


def apptainer_def(
    facts: Facts, steps: Sequence[Step], root: str | None = None, context: Context | None = None
) -> str:
    """The definition's text. `root`, from the lock folder, and `context` go with a step for a checkout."""
    values = image_values(facts, steps)
    flags = {"--nv": values["gpus"], "--writable-tmpfs": values["flashinfer_cubin"]}
    names = (*files_to_install(steps), "verify.py")
    return render(
        "apptainer.def",
        values
        | {
            "run_flags": "".join(f" {flag}" for flag in flags if flags[flag]),
            "copied": "\n".join(f"    {name} /opt/envcheck/{name}" for name in names),
            "root": root and _word(as_argument(root)),
            "tar_arguments": context and _tar_arguments(context),
        },
    )


def _tar_arguments(context: Context) -> str:
    """Apptainer has no ignore file, so tar chooses what Dockerfile.dockerignore does."""
    lines = [
        "--no-wildcards-match-slash --ignore-failed-read",
        *(f"--exclude={_word(pattern)}" for pattern in NEVER),
        "--anchored",
        *(f"--exclude={_word(pattern)}" for pattern in context.dropped_patterns),
        "--no-unquote --",
        *(_word(path) for path in context.kept if path.isprintable()),
    ]
    return " \\\n".join(f"        {line}" for line in lines)


def _word(text: str) -> str:
    """Apptainer fills in {{ NAME }} before the shell sees the line, so the braces are parted."""
    return quoted(text).replace("{", "{''")
