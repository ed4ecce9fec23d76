"""A line of the user's files, as a finding shows it."""

import json
import re
from contextlib import suppress
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.run import Location
from envcheck.rehearsal.events import Place
from envcheck.text import read_named_file


def located(place: Place | None, folder: Path) -> tuple[Location | None, str]:
    """The location, relative to the current folder if it lies there, and the line's text."""
    if place is None:
        return None, ""
    name, line = place
    in_notebook = re.fullmatch(r"(.*)#cell(\d+)", name)  # as inside/notebook.py names a cell
    path = folder / (in_notebook[1] if in_notebook else name)
    shown = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    source = ""
    with suppress(InputError, LookupError):  # the script may have written the file
        text = read_named_file(path)
        if in_notebook:
            text = "".join(json.loads(text)["cells"][int(in_notebook[2]) - 1]["source"])
        source = text.split("\n")[line - 1].strip()[:200]
    return Location(shown, line, int(in_notebook[2]) if in_notebook else None), source
