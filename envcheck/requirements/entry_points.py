"""The Python file that starts a repository's training, told from what its scripts and README launch."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from envcheck.requirements.source_tree import SourceTree

MAX_ENTRY_POINTS = 3

_LAUNCHER = re.compile(r"\b(python[\d.]*|torchrun|accelerate launch|deepspeed|uv run)\b(.*)")
_TARGET = re.compile(r"\s-(?:m|-module)\s+(?!torch\.|accelerate\.|deepspeed\.)([\w.]+)|([\w./-]+\.py)\b")
_OF_REINFORCEMENT = re.compile(r"grpo|(?<![a-z])(ppo|dapo|gspo|rlhf|rl)(?![a-z])", re.IGNORECASE)
_OF_TRAINING = re.compile(r"train|main|^run|finetune", re.IGNORECASE)
_OTHER_WORK = re.compile(
    r"(?<![a-z])(tests?|eval\w*|sft|dpo|docs?|demo|previous|legacy|deprecated|archive|merge\w*|convert\w*"
    r"|\w*process\w*|prepare|serve\w*|infer\w*|generat\w+|install|setup)(?![a-z])",
    re.IGNORECASE,
)


def entry_points(tree: SourceTree, console_scripts: Sequence[str]) -> list[Path]:
    """The most launched file that trains, or several where they tie. `console_scripts` are modules."""
    launched: Counter[Path] = Counter()
    readmes = (one for one in sorted(tree.root.glob("*.[mM][dD]")) if one.stem.lower() == "readme")
    for script in (*readmes, *(one for one in tree.files if one.suffix != ".py")):
        if not _OTHER_WORK.search(str(script.relative_to(tree.root))):
            launched.update(set(_launched_by(script, tree)))
    if found := _best(launched, tree):
        return found
    near_the_top = (one for one in tree.files if len(one.relative_to(tree.root).parts) <= 2)
    named = [one for one in near_the_top if one.suffix == ".py" and not _is_in_a_package(one)]
    declared = [one for name in console_scripts for one in tree.module(name, tree.import_roots)[-1:]]
    return _best(Counter(named), tree) or _best(Counter(declared), tree) or declared[:1]


def _is_in_a_package(file: Path) -> bool:
    return file.with_name("__init__.py").exists() and file.stem not in ("train", "grpo", "main")


def _launched_by(script: Path, tree: SourceTree) -> Iterator[Path]:
    text = re.sub(r"(?m)^\s*#.*", "", tree.text(script)).replace("\\\n", " ")
    for command in _LAUNCHER.finditer(text):
        if target := _TARGET.search(command[2][:4000]):
            path = target[2] or f"{target[1].replace('.', '/')}.py"
            installed = tree.module(target[1], tree.import_roots) if target[1] else []
            is_whole = installed and installed[-1].match(path)
            if file := installed[-1] if is_whole else tree.ending_in(path, script.parent):
                yield file


def _best(launched: Counter[Path], tree: SourceTree) -> list[Path]:
    def rank(file: Path) -> tuple[int, int]:
        if _OTHER_WORK.search(str(file.relative_to(tree.root))) or tree.is_in_another_project(file):
            return 0, 0
        by_name = 2 if _OF_REINFORCEMENT.search(file.stem) else bool(_OF_TRAINING.search(file.stem))
        return by_name or "grpo" in tree.text(file).lower(), launched[file]

    ranks = {file: rank(file) for file in launched}
    best = max(ranks.values(), default=(0, 0))
    return [file for file in ranks if ranks[file] == best and best[0]][:MAX_ENTRY_POINTS]
