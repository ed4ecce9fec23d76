"""`envcheck doctor` and `envcheck snapshot`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from envcheck.commands.inputs import StrPath, chosen_rules, collect, with_target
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
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    online: bool = False,
) -> Report:
    """What will break in this environment, for the run that `files` describe, and the fix."""
    from envcheck.diagnose import diagnose

    chosen = chosen_rules(ignore, rules)

    def complete(found: Facts) -> Facts:
        facts = with_target(
            found, gpu=gpu, driver=driver, python_version=python_version, glibc=glibc, arch=arch
        )
        return with_run(facts, [Path(file) for file in files], online)

    if ray is not None or (dump is not None and Path(dump).is_dir()):
        from envcheck.commands.nodes import collect_nodes
        from envcheck.diagnose.cluster import diagnose_cluster

        return diagnose_cluster(collect_nodes(python, dump, ray, timeout), complete, chosen)
    return diagnose(complete(collect(python, dump)), chosen)


def with_run(facts: Facts, files: list[Path], online: bool = False) -> Facts:
    if not files:
        return facts
    from envcheck.launch import read_run
    from envcheck.probe.model import find_model

    facts = replace(facts, run=read_run(files, facts))
    return replace(facts, model=find_model(facts, online=online))


def snapshot(*, python: StrPath | None = None, dump: StrPath | None = None) -> str:
    """The facts as JSON, with no secrets, user or host names. `doctor` reads it back as a dump."""
    from envcheck.dumps.snapshot import write_snapshot

    return write_snapshot(collect(python, dump))
