import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from packaging.specifiers import SpecifierSet

import envcheck
from envcheck.commands.facts import collect
from tools.rehearsals.project import Project
from tools.rehearsals.trl_faults import FAULTY
from tools.rehearsals.trl_projects import HEALTHY
from tools.rehearsals.verl_projects import VERL

PROJECTS = {**HEALTHY, **FAULTY, **VERL}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.rehearsals")
    parser.add_argument("environment", type=lambda path: Path(path).absolute())
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(PROJECTS)}")
    given = parser.parse_args()
    wrong = 0
    for name in given.names or PROJECTS:
        if not _suits(PROJECTS[name], given.environment):
            print(f"skipped  {name}: it is written for another stack")
            continue
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            project = PROJECTS[name]
            report = envcheck.rehearse(project.write(Path(folder)), python=given.environment, gpu=project.gpu)
            os.chdir("/")
        mismatch = project.mismatch(report)
        wrong += mismatch is not None
        outcome = f"WRONG    {name}: {mismatch}\n         {report.log}" if mismatch else f"right    {name}"
        print(f"{outcome} ({time.monotonic() - started:.0f} s)", flush=True)
    return int(wrong > 0)


def _suits(project: Project, environment: Path) -> bool:
    installed = collect(environment, None).packages
    is_for_verl = "verl" in project.needs
    return (
        (is_for_verl or "trl" in installed)
        and not installed.keys() & set(project.lacks)
        and all(
            name in installed
            and SpecifierSet(wanted).contains(str(installed[name].version), prereleases=True)
            for name, wanted in project.needs.items()
        )
    )


sys.exit(main())
