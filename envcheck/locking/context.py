"""What of a repository goes into its image: the checkouts' code, and no secrets, data or checkpoints.

Only the entries that a checkout has when it is locked are let in. So a folder of outputs that is made later
stays out, whatever its name.
"""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from envcheck.text import read_text

# Left out wherever they lie. Docker and tar read these patterns alike.
NEVER = (
    *(".?*", "*.env", "*.pem", "*.key", "id_rsa*", "id_ed25519*", "credentials*.json"),
    *(f"secret*.{suffix}" for suffix in ("json", "toml", "txt", "yaml", "yml")),
    *(f"*.{suffix}" for suffix in ("safetensors", "pt", "pth", "bin", "ckpt", "distcp", "gguf", "onnx")),
    *("checkpoint-[0-9]*", "global_step*[0-9]", "run-[0-9]*", "offline-run-*", "events.out.tfevents.*"),
    *(f"*.{suffix}" for suffix in ("parquet", "arrow", "jsonl", "h5", "npy", "npz", "mp4", "wav")),
    *(f"*.{suffix}" for suffix in ("zip", "tar", "tgz", "gz", "sif", "sqsh", "log", "ipynb")),
    *("__pycache__", "*.egg-info"),
)
_DATA_FOLDER = re.compile(
    r"(.*[_-])?(data|datasets?|checkpoints?|ckpts?|models?|weights|outputs?|results?|runs|logs?|saves|wandb)",
    re.IGNORECASE,
)
_READ_BY_BUILDS = ("pyproject.toml", "setup.*", "MANIFEST.in", "README*", "LICEN[CS]E*", "requirements*")
_LARGE = 2**20  # bytes; outside a package, such a file is data
# Characters that mean something in a pattern, or to Apptainer's templates.
_SPECIAL = re.compile(r"[^\w./@+=,-]")


@dataclass(frozen=True)
class Context:
    """Paths from the repository's root."""

    kept: tuple[str, ...]
    dropped: tuple[str, ...]  # inside those

    @property
    def dropped_patterns(self) -> list[str]:
        return [_pattern(path) for path in self.dropped]


def context_of(root: Path, folders: Sequence[str], lock: Path) -> Context:
    """`folders` are the checkouts, from `root`. The `lock` folder is left out, since it is copied apart."""
    root = root.resolve()
    tops = {root / folder for folder in folders}
    unwanted = {*_git_ignored(root), *_docker_ignored(root), lock.resolve()}
    kept: list[Path] = []
    dropped: list[Path] = []

    def visit(folder: Path, in_package: bool) -> None:
        for path in _entries(folder):
            leads_to_checkout = any(top.is_relative_to(path) for top in tops)
            needed = leads_to_checkout or (folder in tops and _matches(path, _READ_BY_BUILDS))
            if _matches(path, NEVER):
                continue
            if not needed and (path in unwanted or _is_no_code(path, in_package, folder in tops)):
                if not (folder in tops and _is_outermost(folder, tops)):
                    dropped.append(path)
                continue
            if folder in tops and _is_outermost(folder, tops):
                kept.append(path)
            if path.is_dir() and not path.is_symlink():
                visit(path, in_package or (path / "__init__.py").exists())

    for top in sorted(top for top in tops if _is_outermost(top, tops)):
        visit(top, in_package=False)
        # A nested project often takes its readme or licence from the root.
        if top != root:
            kept += (path for path in _entries(root) if path.is_file() and _matches(path, _READ_BY_BUILDS))
    return Context(_relative(kept, root), _relative(dropped, root))


def dockerignore(context: Context) -> str:
    lines = [
        "# Written by envcheck. Only the checkout's code goes into the image; lock again to let more in.",
        "*",
        *(f"!{_pattern(path)}" for path in context.kept),
        "",
        "# Data, outputs and ignored files inside those.",
        *context.dropped_patterns,
        "",
        "# Hidden files such as .env, secrets, weights and data, wherever they lie.",
        "**/.env",
        *(f"**/{pattern}" for pattern in NEVER),
    ]
    return "\n".join(lines) + "\n"


def _is_no_code(path: Path, in_package: bool, at_top: bool) -> bool:
    if path.is_symlink():
        return False  # only the link is copied
    if not path.is_dir():
        return not path.is_file() or (
            not in_package and path.suffix != ".py" and path.stat().st_size > _LARGE
        )
    inside = {each.name for each in _entries(path)}
    if "__init__.py" in inside:
        return False
    # An environment, or a saved model with its tokenizer.
    if inside & {"pyvenv.cfg", "conda-meta"} or any(name.endswith(".safetensors") for name in inside):
        return True
    if in_package:
        return False
    if at_top:
        return path.name in ("build", "dist") or bool(_DATA_FOLDER.fullmatch(path.name))
    return bool(_DATA_FOLDER.fullmatch(path.name)) and not any(name.endswith(".py") for name in inside)


def _git_ignored(root: Path) -> Iterator[Path]:
    # A repository's own settings could name a file monitor, which is a program.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--ignored"]
    with contextlib.suppress(OSError):  # no git
        listed = subprocess.run(
            [*command, "--exclude-standard", "--directory"], cwd=root, capture_output=True, check=False
        )
        yield from (root / os.fsdecode(name) for name in listed.stdout.split(b"\0") if name)


def _docker_ignored(root: Path) -> set[Path]:
    """What the repository's .dockerignore names, since Docker reads the lock's file in its place."""
    ignored: set[Path] = set()
    for line in read_text(root / ".dockerignore").splitlines() if (root / ".dockerignore").is_file() else ():
        pattern = line.strip().lstrip("!").strip("/")
        if line.startswith("#") or not pattern.strip("*./"):  # a bare * starts a list for another image
            continue
        with contextlib.suppress(ValueError):  # Python takes ** only as a whole part of a path
            named = set(root.glob(pattern))
            ignored = ignored - named if line.strip().startswith("!") else ignored | named
    return ignored


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:  # what cannot be read cannot be copied either
        return []


def _is_outermost(top: Path, tops: set[Path]) -> bool:
    return tops.isdisjoint(top.parents)


def _matches(path: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(path.name, pattern) for pattern in patterns)


def _relative(paths: Sequence[Path], root: Path) -> tuple[str, ...]:
    return tuple(sorted({os.path.relpath(path, root) for path in paths}))


def _pattern(path: str) -> str:
    return _SPECIAL.sub("?", path)
