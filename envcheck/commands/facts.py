"""Facts from what the user names: an environment, a listing of one, and a run's files."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from envcheck.commands.arguments import StrPath
from envcheck.errors import InputError
from envcheck.records.facts import Facts
from envcheck.text import read_stdin, read_text


def collect(python: StrPath | None, dump: StrPath | None) -> Facts:
    with start_collecting(python, dump) as facts:
        return facts()


def start_collecting(
    python: StrPath | None, dump: StrPath | None
) -> AbstractContextManager[Callable[[], Facts]]:
    """Yields a function that gives the facts, so that the caller can work while an environment answers."""
    if dump is None:
        from envcheck.probe.interpreter import find_python
        from envcheck.probe.live import start_probe

        return start_probe(find_python(python))
    if python is not None:
        raise InputError("--python and --from each name the environment; pass only one")
    return nullcontext(lambda: _dumped(dump))


def _dumped(dump: StrPath) -> Facts:
    if is_lock(Path(dump)):
        from envcheck.commands.locked import locked_facts

        return locked_facts(Path(dump) if Path(dump).is_dir() else Path(dump).parent)
    from envcheck.dumps import read_listing
    from envcheck.dumps.snapshot import find_snapshot

    name, text = ("standard input", read_stdin()) if dump == "-" else (str(dump), read_text(Path(dump)))
    return find_snapshot(text, name) or read_listing(text, name)


def is_lock(path: Path) -> bool:
    """A lock's folder, or its record."""
    return path.name == "envcheck.lock.json" or (path / "envcheck.lock.json").is_file()


def collect_machine(python: StrPath | None, dump: StrPath | None) -> Facts:
    """The machine and its Python, whatever is installed there."""
    if dump is not None:
        found = collect(python, dump)
        return Facts(python=found.python, machine=found.machine)
    from envcheck.probe import probe_machine
    from envcheck.probe.interpreter import find_python, inspect

    return probe_machine(inspect(find_python(python)))


def with_run(facts: Facts, files: Sequence[StrPath], online: bool = False) -> Facts:
    """Add the run that the launch files describe, and its model."""
    if not files:
        return facts
    from envcheck.launch import read_run
    from envcheck.probe.model import find_model

    facts = replace(facts, run=read_run([Path(file) for file in files], facts))
    return replace(facts, model=find_model(facts, online=online))
