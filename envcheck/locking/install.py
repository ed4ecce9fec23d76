"""Install a lock folder into a fresh environment or an image, run the stages, and record the outcome."""

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from envcheck import cache
from envcheck.catalog.rules import Rule
from envcheck.diagnose.findings import reported
from envcheck.errors import InputError
from envcheck.locking import record
from envcheck.locking.files import INSTALL, REQUIREMENTS
from envcheck.locking.folder import is_as_written, write_files
from envcheck.locking.fresh_install import install, left_uncompiled, repository_root
from envcheck.locking.target import gpus_in_words
from envcheck.probe import probe
from envcheck.probe.gpus import read_gpus
from envcheck.probe.host import read_host
from envcheck.probe.interpreter import inspect
from envcheck.records.facts import Facts, Package
from envcheck.records.findings import Report
from envcheck.stages.causes import report_of
from envcheck.stages.image import build_image, find_engine, run_in_image
from envcheck.stages.runner import Selection, run_stages
from envcheck.stages.script.outcome import Result
from envcheck.text import read_text

Progress = Callable[[str], None]


def verify_lock(
    folder: Path, python: Path | None, selection: Selection, rules: Sequence[Rule], progress: Progress
) -> Report:
    """Install the lock into a temporary environment, and run the selected stages there."""
    written = _read_lock(folder, REQUIREMENTS)
    wanted = written.target.python
    if python and not f"{(found := inspect(python).version)}.".startswith(f"{wanted}."):
        raise InputError(f"the lock is for Python {wanted}, and {python} is {found}")

    with tempfile.TemporaryDirectory(prefix="verify-", dir=_scratch()) as name:
        progress(f"Installing {folder} into a fresh Python {wanted} environment")
        without = left_uncompiled(written, has_gpu=bool(read_gpus(read_host()).gpus))
        results = {"install": install(folder, written, str(python or wanted), Path(name), without, progress)}
        if results["install"].status == "failed":
            return report_of(results, lambda: _pinned(folder, written), rules)
        fresh = Path(name, "venv/bin/python")
        results |= run_stages(
            fresh, selection, progress, written.repository.imports if written.repository else ()
        )
        results |= _for_want_of(without, results, selection)
        facts = probe(fresh)
        # Without the site, a fix does not name an environment that is about to be deleted.
        report = report_of(results, lambda: replace(facts, site=None), rules)
    return _recorded(report, selection, facts, f"glibc {facts.machine.glibc}", folder, written, rules)


def verify_image(folder: Path, selection: Selection, rules: Sequence[Rule], progress: Progress) -> Report:
    """Build the lock's image, and run the selected stages in it."""
    written = _read_lock(folder, REQUIREMENTS, "Dockerfile", "verify.py")
    if selection.model and ":" in selection.model:
        raise InputError("a container cannot mount a --model folder with a colon in its path")
    engine, facts = find_engine(), _pinned(folder, written)
    if facts.machine.arch != written.target.arch:
        raise InputError(f"the lock is for {written.target.arch}, and this machine is {facts.machine.arch}")
    tag = f"localhost/envcheck-verify:{record.digest((folder / REQUIREMENTS).read_bytes())[:12]}"
    progress(f"Building {folder / 'Dockerfile'} with {engine}")
    results = {"build": build_image(engine, folder, repository_root(folder, written), tag, progress)}
    if results["build"].status == "failed":
        return report_of(results, lambda: facts, rules)
    results |= run_in_image(engine, tag, selection, facts.machine.vendor == "nvidia", progress)
    report = report_of(results, lambda: facts, rules)
    return _recorded(report, selection, facts, f"in its image under {engine}", folder, written, rules)


def _read_lock(folder: Path, *needed: str) -> record.Record:
    for name in (record.NAME, *needed):
        if not (folder / name).is_file():
            raise InputError(
                f"{folder} is not a lock folder: it has no {name}. For an environment, pass --python"
            )
    written = record.read_record(folder)
    if written.steps and not (folder / INSTALL).is_file():
        raise InputError(f"{folder} has lost its {INSTALL}; lock again")
    if not re.fullmatch(r"3\.\d+", written.target.python):
        raise InputError(f"{folder / record.NAME} is damaged: target.python is not a version")
    return written


def _pinned(folder: Path, written: record.Record) -> Facts:
    """The lock's versions on this machine's hardware, where there is no environment to probe."""
    pins = re.findall(r"^([a-z0-9-]+)==([^\s;]+)", read_text(folder / REQUIREMENTS), re.MULTILINE)
    machine = replace(read_gpus(read_host()), nvcc=None, cuda_home=None)
    packages = {name: Package(name, version) for name, version in pins}
    packages |= {pin.name: pin.package for step in written.steps for pin in step.pins}
    return Facts(packages, python=written.target.python, machine=machine)


def _scratch() -> Path | None:
    """Beside uv's cache, from which it links files instead of copying gigabytes into a small /tmp."""
    try:
        cache.folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache.folder()):
            return cache.folder().absolute()
    except OSError:
        return None


def _for_want_of(
    uncompiled: Sequence[str], results: Mapping[str, Result], selection: Selection
) -> dict[str, Result]:
    """The stages that prove nothing because a package of the lock was not compiled here."""
    gaps = {}
    if "flash-attn" in uncompiled and (not selection.names or "flash-attn" in selection.names):
        gaps["flash-attn"] = (
            "flash-attn was not compiled here: see --image. Not proven: flash-attn's kernels."
        )
    for package in uncompiled:
        for stage, result in results.items():
            if f"No module named '{package.replace('-', '_')}'" in result.detail:
                gaps[stage] = f"It needs {package}, which was not compiled here. Not proven: {stage}."
    return {stage: Result("failed" if selection.require_gpu else "skipped", gaps[stage]) for stage in gaps}


def _recorded(
    report: Report,
    selection: Selection,
    facts: Facts,
    where: str,
    folder: Path,
    written: record.Record,
    rules: Sequence[Rule],
) -> Report:
    """Write the outcome to the record. It replaces this machine's last, so a partial run is not written."""
    machine = facts.machine
    if selection.names or selection.model or (selection.require_gpu and not machine.gpus):
        return report
    driver = [f"driver {machine.driver}"] if machine.driver else []
    words = [
        gpus_in_words(facts),
        *driver,
        f"Python {facts.python}",
        f"{machine.system} {machine.arch}",
        where,
    ]
    today = datetime.now(timezone.utc).date().isoformat()
    try:
        _keep(record.Verification(today, ", ".join(words), report.stages or ()), folder, written)
    except InputError as error:
        return replace(
            report, findings=report.findings + reported("verify-not-recorded", rules, reason=str(error))
        )
    return report


def _keep(verification: record.Verification, folder: Path, installed: record.Record) -> None:
    now = record.read_record(folder)
    for name in (REQUIREMENTS, INSTALL) if installed.steps else (REQUIREMENTS,):
        if now.files != installed.files or not is_as_written(folder / name, now):
            raise InputError(f"{folder / name} is not the file that the record describes")
    others = (one for one in now.verified if one.machine != verification.machine)
    write_files(folder, {record.NAME: record.record_text(replace(now, verified=(*others, verification)))})
