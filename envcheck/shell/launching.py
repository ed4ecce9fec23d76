"""The shell for launch scripts. Beside their commands, it keeps what it could not follow in them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tree_sitter import Node

from envcheck.records.run import Location, Unread
from envcheck.shell.command import LAUNCH_IN_TEXT, PROGRAMS, Change
from envcheck.shell.finder import Finder
from envcheck.shell.interpreter import Shell
from envcheck.shell.statements import Status
from envcheck.shell.values import HOLE, Word, is_blank, is_unset, shown

_MAX_CHANGES = 200
_LAUNCH_FILE = re.compile(r"[^\s=]*\.(?:ya?ml|json|toml|py|sh|env|slurm|sbatch)")
_FILE_IN_TEXT = re.compile(r"[\w./-]+")
# These neither start what their arguments name, nor change it.
_HARMLESS = re.compile(
    r"echo|printf|cat|head|tail|less|wc|ls|stat|test|diff|cmp|[ef]?grep|pgrep|pkill|kill(?:all)?|ps|which|type"
    r"|command|chmod|chown|touch|rm|mkdir|cd|pushd|source|\.|eval|set|read|trap|alias|git|pip[\d.]*|apt(?:-get)?"
    r"|tar|zip|dos2unix|\w+sum|basename|dirname|realpath|readlink|module|ml|wandb|hf|huggingface-cli|logger"
)
_COPIES = ("cp", "mv", "ln", "install", "rsync", "scp")
_FILTERS = ("sed", "perl", "yq", "jq", "awk", "gawk", "envsubst")
_IN_PLACE = re.compile(r"-[A-Za-z]*i\S*|--in-?place\S*")
_OUTPUT_FLAG = re.compile(r"-[oO]|--(?:out|save|write|dest)[\w-]*")
_TASK_RUNNERS = ("make", "just", "task", "invoke")


class LaunchShell(Shell):
    def __init__(self, files: Finder) -> None:
        super().__init__(files, PROGRAMS)
        self.unread: dict[Unread, None] = {}
        self.changes: tuple[Change, ...] = ()
        self._wrappers: tuple[str, ...] = ()

    def execute(self, words: list[Word]) -> Status:
        count = len(self.commands)
        status = super().execute(words)
        if len(self.commands) > count and self.commands[-1].words == tuple(words):
            self.commands[-1] = replace(self.commands[-1], changes=self.changes, wrappers=self._wrappers)
            self._change(_outputs(words[1:]), words[0].location)
        return status

    def write(self, name: str, text: str, at: Location) -> None:
        super().write(name, text, at)
        # Two branches may each write the file in their own way.
        rivals = not self.certain and any(each.name == name and not each.certain for each in self.changes)
        self._keep(Change(name, at, None if rivals else text, certain=self.certain))

    def lose_sight(self, source: str, at: Location) -> None:
        """What was set before may now be anything, unless a file in sight shows that it is not touched."""
        super().lose_sight(source, at)
        names = [name for name in _FILE_IN_TEXT.findall(source)[:20] if "." in name]
        found = [self.files.find_script(name, at.file) for name in names if not self._is_changed(name)]
        texts = [script.text for script in found if script]
        self.variables.forget(set(re.findall(r"\w+", " ".join(texts))) if texts else None)
        self._note(at, f"Only running tells what `{shown(source)}` sets.")

    def miss_script(self, name: str, at: Location) -> None:
        if not is_unset(name):
            self._note(at, f"{shown(name)} was not found, or could not be read.", hides_a_run=True)

    def evaluate(self, text: str, at: Location) -> Status:
        if is_blank(text) and not is_unset(text):
            self._note(at, "Only running tells which command this is.", hides_a_run=True)
        return super().evaluate(text, at)

    def _wrapped(self, wrapper: str, words: list[Word], at: Location) -> Status:
        outer = self._wrappers
        self._wrappers += (" ".join([wrapper, *(word.text for word in words[:1])]),)
        try:
            return super()._wrapped(wrapper, words, at)
        finally:
            self._wrappers = outer

    def _redirected(self, node: Node) -> Status:
        before = self.changes
        status = super()._redirected(node)
        written = {each.name for each in self.changes if each not in before}
        for operator, target in _redirections(node):
            if (name := self.text(target)) not in written or operator == ">>":
                self._change([name], self.source.at(node))
        return status

    def _builtin(self, name: str, words: list[Word], at: Location) -> Status:
        texts = [word.text for word in words]
        if name in ("source", ".") and texts and self._is_changed(texts[0]):
            self.lose_sight(f"{name} {texts[0]}", at)
            return True
        if name in _COPIES:
            self._change(texts[-1:], at)
        elif name in _FILTERS:
            self._change(texts if any(map(_IN_PLACE.fullmatch, texts)) else [], at, in_place=True)
        elif is_blank(name) and HOLE in name:
            self._note(at, "Only running tells which command this is.", hides_a_run=True)
        elif name in _TASK_RUNNERS or (not _HARMLESS.fullmatch(name) and _starts_something(name, texts)):
            self._note(at, f"What `{shown(name)}` starts was not read.", hides_a_run=True)
        elif not _HARMLESS.fullmatch(name):
            self._change(texts, at)
        return super()._builtin(name, words, at)

    def _change(self, names: Sequence[str], at: Location, *, in_place: bool = False) -> None:
        for name in filter(_LAUNCH_FILE.fullmatch, names):
            self._keep(Change(name, at, in_place=in_place))

    def _keep(self, change: Change) -> None:
        others = (each for each in self.changes[-_MAX_CHANGES:] if each.name != change.name)
        self.changes = (*others, change)

    def _is_changed(self, name: str) -> bool:
        return any(each.text is None and each.is_of(name) for each in self.changes)

    def _note(self, at: Location, what: str, *, hides_a_run: bool = False) -> None:
        self.unread[Unread(at, what, hides_a_run)] = None


def _starts_something(name: str, arguments: Sequence[str]) -> bool:
    """As tmux, ssh, xargs and a profiler do, and a Python script that is run by its own name."""
    return name.endswith(".py") or LAUNCH_IN_TEXT.search(" ".join(arguments)[:10_000]) is not None


def _outputs(words: Sequence[Word]) -> list[str]:
    """The files that a program is told to write, or that `python -c` names in code that writes."""
    texts = [part for word in words for part in word.text.split("=", word.text.startswith("-"))]
    if texts[:1] == ["-c"] and re.search(r"write|dump|save", code := " ".join(texts[1:])):
        return _FILE_IN_TEXT.findall(code)
    return [text for flag, text in pairwise(texts) if _OUTPUT_FLAG.fullmatch(flag)]


def _redirections(node: Node) -> Iterator[tuple[str, Node]]:
    """Each operator that writes a file, and that file."""
    for redirect in (*node.children, *(inner for each in node.children[1:] for inner in each.children)):
        target = redirect.child_by_field_name("destination") if redirect.type == "file_redirect" else None
        if target and (operator := redirect.children[0].type) in (">", ">>", ">|"):
            yield operator, target
