"""The state of the environment and the machine, apart from any one package."""

from collections.abc import Iterator

from packaging.version import Version

from envcheck.catalog import index
from envcheck.catalog.rules import Remedy
from envcheck.diagnose import wording
from envcheck.diagnose.outcome import Fault
from envcheck.records.facts import Facts
from envcheck.versions import parse_version


def python_broken(facts: Facts) -> Iterator[Fault]:
    if facts.python_error:
        yield Fault({"error": facts.python_error})


def installed_twice(facts: Facts) -> Iterator[Fault]:
    for name in index.packages():
        package = facts.packages.get(name)
        if not (package and package.hidden):
            continue
        values = {
            "package": name,
            "version": package.version,
            "others": ", ".join(copy.version or "an unknown version" for copy in package.hidden),
        }
        if any(copy.same_folder for copy in package.hidden):
            remove = wording.command("uninstall", [name], facts)
            restore = wording.command("install", [f"{name}=={package.version}"], facts)
            values["effect"] = "Both were written to one folder, so the code there may be either, or a mix."
            fix = Remedy(f"Run `{remove}` until it finds nothing, then `{restore}`.")
            yield Fault(values, frozenset({name}), remedies=(fix,))
        else:
            values["effect"] = (
                "It comes first on the import path; an upgrade of the other copy changes nothing."
            )
            yield Fault(values, frozenset({name}), severity="note")


def newer_than_index(facts: Facts) -> Iterator[Fault]:
    newer = [
        f"{name} {facts.version(name)}"
        for name, newest in index.load("releases", "_index")["newest"].items()
        if (version := parse_version(facts.version(name))) and Version(version.public) > Version(newest)
    ]
    if newer:
        yield Fault({"packages": ", ".join(newer), "date": index.index_date()})


def driver_error(facts: Facts) -> Iterator[Fault]:
    yield Fault({"error": facts.machine.driver_error or "NVML reported an error"})


def no_training_stack(facts: Facts) -> Iterator[Fault]:
    none = all(facts.has(name) is False for name in ("torch", "transformers", "trl", "verl", "vllm"))
    if none and not facts.prediction:
        yield Fault({"where": f"The environment of {facts.site.executable}" if facts.site else "It"})
