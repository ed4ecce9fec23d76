"""What a notebook's cells install."""

from dataclasses import replace
from pathlib import Path

from envcheck.notebooks.cells import Notebook
from envcheck.notebooks.scripts import as_scripts
from envcheck.records.installs import InstallPlan
from envcheck.requirements.install_script import read_installs


def read_notebook_installs(notebook: Notebook, path: Path, gpu: str | None) -> list[InstallPlan]:
    note = (
        f"{path} is taken to run on {notebook.service}. What is installed there already is unknown, so a "
        "package that its cells do not pin is taken at its newest release, and gives at most a warning."
    )
    plans = read_installs(as_scripts(notebook, gpu).shell, path)
    return [replace(plan, preinstalled=True, notes=(*plan.notes, note)) for plan in plans]
