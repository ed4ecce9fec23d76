"""A lock folder as the environment that it would install, on the machine that it is for."""

from dataclasses import replace
from pathlib import Path

from envcheck.commands.target import StatedTarget, with_target
from envcheck.dumps import read_listing
from envcheck.locking import files, record
from envcheck.locking.steps import beyond_requirements
from envcheck.records.facts import Facts
from envcheck.text import read_text


def locked_facts(folder: Path) -> Facts:
    written = record.read_record(folder)
    target, pins = written.target, folder / files.REQUIREMENTS
    facts = read_listing(read_text(pins), str(pins))
    further = {pin.name: pin.package for pin in beyond_requirements(written.steps)}
    facts = replace(facts, packages={**facts.packages, **further}, whole=True, unlisted=frozenset())
    gpu = _gpu_flag(target.gpus)
    return with_target(facts, StatedTarget(gpu, target.driver, target.python, arch=target.arch))


def _gpu_flag(recorded: str) -> str | None:
    """A lock's GPUs as --gpu takes them. It cannot name a mix of models, which a lock joins with +."""
    if recorded == "no GPU":
        return "none"
    return None if "+" in recorded else recorded
