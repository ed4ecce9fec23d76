"""Rename, one at a time, names that a real import of the trainer needs, and see whether the proof tells.

    ./dev python -m tools.mutations ENVIRONMENT [--each 3]

The environment is not changed. It exits 1 if a renamed name is neither found nor left unchecked.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose import diagnose
from envcheck.interfaces.python.scope import FOLLOWED
from envcheck.probe import probe
from envcheck.probe.interpreter import find_python
from envcheck.records.facts import Facts
from envcheck.stages.script.sequence import NO_TELEMETRY

_VARIABLES = {**os.environ, **NO_TELEMETRY, "HF_HUB_OFFLINE": "1"}
# Prints each `from module import name` that ran at the top level of another package's module, under no `try`.
_TRACER = """
import ast, builtins, functools, importlib.util, json, sys
seen, original = set(), builtins.__import__

@functools.cache
def plain_lines(file):
    with open(file, "rb") as source:
        return {node.lineno for node in ast.parse(source.read()).body if isinstance(node, ast.ImportFrom)}

def traced(module, globals=None, locals=None, fromlist=(), level=0):
    frame = sys._getframe(1)
    importer, package = (name.partition(".")[0] for name in (frame.f_globals.get("__name__", ""), module))
    if fromlist and not level and importer != package and {importer, package} <= set(sys.argv[1:]):
        if frame.f_code.co_name == "<module>" and frame.f_lineno in plain_lines(frame.f_code.co_filename):
            seen.update((package, name) for name in fromlist)
    return original(module, globals, locals, fromlist, level)

builtins.__import__ = traced
if importlib.util.find_spec("verl"):
    import verl.trainer.main_ppo
elif importlib.util.find_spec("swift"):
    from swift.rlhf_trainers import GRPOTrainer
else:
    from trl import GRPOTrainer
print(json.dumps(sorted(seen)))
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("environment")
    parser.add_argument("--each", type=int, default=3, help="names for each package")
    given = parser.parse_args()
    python = find_python(given.environment)
    facts, holes = probe(python), 0
    for package, names in _needed(python).items():
        for name in random.Random(package).sample(names, min(given.each, len(names))):
            outcome = _with_renamed(facts, package, name)
            holes += outcome == "MISSED"
            print(f"{outcome:9} {package}: {name}", flush=True)
    return int(holes > 0)


def _needed(python: Path) -> dict[str, list[str]]:
    said = subprocess.check_output([python, "-c", _TRACER, *FOLLOWED], env=_VARIABLES, text=True)
    needed = defaultdict(list)
    for package, name in json.loads(said.splitlines()[-1]):
        if not name.islower() or "_" in name.strip("_"):  # a plain word may be a submodule, or mean much else
            needed[package].append(name)
    return needed


def _with_renamed(facts: Facts, package: str, name: str) -> str:
    assert facts.site
    source = next(path for path in (Path(each, package) for each in facts.site.sys_path) if path.is_dir())
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(source, Path(folder, package), copy_function=os.symlink)
        for file in copy.rglob("*.py"):
            if name.encode() in (text := file.read_bytes()):
                file.unlink()
                file.write_bytes(re.sub(rf"\b{name}\b".encode(), f"{name}2".encode(), text))
        site = replace(facts.site, sys_path=(folder, *facts.site.sys_path))
        report = diagnose(
            replace(facts, site=site), [one for one in bundled_rules() if one.family == "imports"]
        )
        if any(name in f"{one.title} {one.detail}" for one in report.findings):
            return "found"
        if any(package in one.needs for one in report.unchecked):
            return "unchecked"
        # A `try` further up may do without the module that takes the name.
        variables = {**_VARIABLES, "PYTHONPATH": folder}
        done = subprocess.run([facts.site.executable, "-c", _TRACER], env=variables, capture_output=True)
    return "MISSED" if done.returncode else "needless"


if __name__ == "__main__":
    sys.exit(main())
