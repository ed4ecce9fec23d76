"""What the shell needs of the files around a script."""

from pathlib import Path
from typing import Protocol

from envcheck.records.run import Location


class Script(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def text(self) -> str: ...

    @property
    def shell(self) -> str:
        """A notebook's shell cells, which are run in place of its text. Empty for any other file."""


class Finder(Protocol):
    live: bool  # whether this process's environment is the one that the script will run in

    def find_script(self, name: str, beside: str) -> Script | None:
        """The shell script that the file `beside` calls `name`, or None if it cannot be read."""

    def write(self, name: str, text: str, at: Location) -> None:
        """Note a file that the script writes. `at` is where its text starts in the script."""

    def enter(self, folder: str, at: Location) -> None:
        """Note a `cd`."""
