"""A snapshot from every node of a running Ray cluster, none of which needs envcheck."""

import json
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from envcheck.errors import InputError
from envcheck.probe import child, interpreter
from envcheck.probe.distributions import read_distributions

CONNECT_SECONDS = 30
_ON_NODE = """\
import sys
from pathlib import Path
from envcheck.dumps.snapshot import write_snapshot
from envcheck.probe import probe
print(write_snapshot(probe(Path(sys.executable))))
"""


def probe_cluster(address: str, python: Path, timeout: float) -> dict[str, dict[str, str]]:
    """By node name, its "snapshot" or its "failure"."""
    script = Path(__file__).with_name("ray_driver.py")
    with tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
        bundle, answers = Path(folder, "probe.zip"), Path(folder, "answers")
        with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in _sources():
                archive.writestr(name, text)
        answers.touch()
        arguments = [address, str(bundle), str(answers), str(timeout), str(CONNECT_SECONDS)]
        # Not with -I, since Ray may be on PYTHONPATH. From this folder, nothing else is imported by chance.
        driver = shutil.copy(script, folder)
        done = child.run([_python_with_ray(python), "-B", driver, *arguments], timeout + 2 * CONNECT_SECONDS)
        said = [
            json.loads(line) for line in answers.read_text().splitlines(keepends=True) if line.endswith("\n")
        ]
    nodes = {one.pop("node"): one for one in said if "node" in one}  # the last word on each node counts
    if not nodes:
        why = next((one["failure"] for one in said), done.failure or "it has no nodes")
        raise InputError(f"cannot reach the Ray cluster at {address.rpartition('@')[2]}: {why}")
    return nodes


def _python_with_ray(python: Path) -> str:
    """Ray admits only a driver of its own version, which the training environment is likelier to have."""
    if "ray" in read_distributions(interpreter.inspect(python).sys_path):
        return str(python)
    if find_spec("ray") is None:
        raise InputError(
            f"--ray needs Ray, and {python} has none; pass --python with the cluster's environment, "
            "or install envcheck with its `ray` extra"
        )
    return sys.executable


def _sources() -> Iterator[tuple[str, bytes]]:
    """The probe and what it imports, all plain Python."""
    ours = Path(__file__).parents[1]
    wanted = ("*.py", "records/*.py", "probe/*.py", "interfaces/*.py", "dumps/snapshot.py")
    for path in (path for pattern in wanted for path in ours.glob(pattern)):
        if path != ours / "__init__.py":
            yield path.relative_to(ours.parent).as_posix(), path.read_bytes()
    yield from (("envcheck/__init__.py", b""), ("envcheck/dumps/__init__.py", b""))
    for name in ("packaging", "pynvml"):
        spec = find_spec(name)
        origin = Path(spec.origin if spec and spec.origin else os.devnull)
        root = origin.parents[1] if origin.name == "__init__.py" else origin.parent
        for path in origin.parent.glob("*.py") if origin.name == "__init__.py" else [origin]:
            yield path.relative_to(root).as_posix(), path.read_bytes()
    yield "__main__.py", _ON_NODE.encode()
