"""The nodes of a cluster, from Ray or from a folder of snapshots."""

from pathlib import Path

from envcheck.commands.arguments import StrPath
from envcheck.dumps.folder import read_folder
from envcheck.dumps.snapshot import find_snapshot
from envcheck.errors import InputError
from envcheck.probe.interpreter import find_python
from envcheck.probe.ray_cluster import probe_cluster
from envcheck.records.facts import Facts

DEFAULT_TIMEOUT = 60.0


def collect_nodes(
    python: StrPath | None, folder: StrPath | None, ray: str | None, timeout: float | None
) -> dict[str, Facts | str]:
    """Each node's facts, or why it gave none."""
    if folder is not None:
        if python is not None or ray is not None:
            other = "--python" if ray is None else "--ray"
            raise InputError(f"{other} and --from each name the environment; pass only one")
        return read_folder(Path(folder))
    if not ray or ray == "local":  # either would have Ray start a cluster
        raise InputError("--ray takes the address of a running cluster, such as auto or 10.0.0.1:6379")
    if timeout is not None and not 0 < timeout <= 3600:
        raise InputError(f"--timeout takes seconds, above 0 and up to an hour, not {timeout:g}")
    return {
        name: said.get("failure") or find_snapshot(said["snapshot"], name) or "it sent no snapshot"
        for name, said in probe_cluster(ray, find_python(python), timeout or DEFAULT_TIMEOUT).items()
    }
