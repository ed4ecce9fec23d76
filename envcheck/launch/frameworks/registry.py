"""Each framework's module, and the one that speaks for a run."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Protocol, cast

from envcheck.catalog.frameworks import Framework, dialect, frameworks
from envcheck.launch.files import Files
from envcheck.launch.frameworks import trainer
from envcheck.launch.frameworks.command_line import Training
from envcheck.launch.frameworks.lookup import Derived, Lookup
from envcheck.launch.launchers import Launch
from envcheck.records.facts import Facts
from envcheck.records.run import Run


class FrameworkModule(Protocol):
    def read_command(self, launch: Launch, files: Files, facts: Facts) -> Training | None:
        """The run that a command starts, or None if it is not this framework's command."""

    def derive(self, lookup: Lookup, run: Run) -> Derived:
        """The settings that rules ask for as run.NAME, from the framework's own options."""


def framework_modules() -> Iterator[FrameworkModule]:
    return filter(None, map(_module, frameworks()))


def derive(facts: Facts, run: Run) -> Derived:
    """A run of no known framework is read for transformers' Trainer options, with no framework's defaults."""
    framework = dialect(run)
    module = _module(framework) if framework else None
    lookup = Lookup(facts, framework)
    return module.derive(lookup, run) if module else trainer.derive(lookup, run)


def _module(framework: Framework) -> FrameworkModule | None:
    name = f"{__package__}.{framework.name}"
    return cast(FrameworkModule, import_module(name)) if find_spec(name) else None
