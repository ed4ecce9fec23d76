"""`envcheck doctor` and `envcheck snapshot`."""

from collections.abc import Iterable
from pathlib import Path

from envcheck.commands.arguments import StrPath
from envcheck.commands.facts import collect, is_lock, start_collecting, with_run
from envcheck.commands.rulebook import chosen_rules
from envcheck.commands.target import StatedTarget, on_machine
from envcheck.notebooks.places import in_cells
from envcheck.records.facts import Facts
from envcheck.records.findings import Report


def doctor(
    *files: StrPath,
    python: StrPath | None = None,
    dump: StrPath | None = None,
    ray: str | None = None,
    timeout: float | None = None,
    gpu: str | None = None,
    driver: str | None = None,
    python_version: str | None = None,
    glibc: str | None = None,
    arch: str | None = None,
    machine: str | None = None,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    online: bool = False,
) -> Report:
    """Find what will break in an environment, and the fix.

    The environment, target and rule keywords are described in ``help(envcheck)``.

    :param files: The run's launch scripts, Python files and configs. They are read, never run.
    :param ray: The address of a running Ray cluster, or ``"auto"``, to inspect each of its nodes.
        A folder of snapshots as ``dump`` is judged as a cluster too.
    :param timeout: Seconds for Ray's nodes to answer; 60 by default.
    :param online: Ask the Hub for the config of a model that envcheck does not know.
    :returns: The findings, and the checks that lacked a fact.
    :raises ValueError: If an argument is invalid, or a file, the environment or the cluster cannot be read.
    """
    stated = StatedTarget(gpu, driver, python_version, glibc, arch, machine)

    def complete(found: Facts) -> Facts:
        return with_run(on_machine(found, stated), files, online)

    if ray is not None or (dump is not None and Path(dump).is_dir() and not is_lock(Path(dump))):
        from envcheck.commands.nodes import collect_nodes
        from envcheck.diagnose.cluster import diagnose_cluster

        chosen = chosen_rules(ignore, rules)
        return in_cells(diagnose_cluster(collect_nodes(python, dump, ray, timeout), complete, chosen), files)
    with start_collecting(python, dump) as collected:
        from envcheck.diagnose import diagnose

        chosen = chosen_rules(ignore, rules)
        facts = collected()
    return in_cells(diagnose(complete(facts), chosen), files)


def snapshot(*, python: StrPath | None = None, dump: StrPath | None = None) -> str:
    """Record an environment's facts, with no secrets, user names or host names.

    The environment keywords are described in ``help(envcheck)``.

    :returns: JSON text, which the other functions read back from a file as ``dump``.
    :raises ValueError: If the environment cannot be read, or both keywords are given.
    """
    from envcheck.dumps.snapshot import write_snapshot

    return write_snapshot(collect(python, dump))
