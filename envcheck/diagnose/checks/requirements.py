"""What packages declare that they need, against what is there."""

from collections.abc import Iterator

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.declared import declared
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts, Package
from envcheck.versions import canonical, parse_version, within


def unmet(facts: Facts) -> Iterator[Fault | Unknown]:
    stack = index.packages()
    for package in facts.packages.values():
        problems = {
            needed: problem
            for needed in declared(package, facts)
            if (problem := _problem(needed, package, facts))
        }
        if not problems:
            continue
        specs = tuple(f"{needed.name}{needed.specifier}" for needed in problems)
        names = {canonical(needed.name) for needed in problems}
        yield Fault(
            values={
                "package": f"{package.name} {package.version}",
                "needs": _some([f"{needed.name}{needed.specifier}" for needed in problems]),
                "problems": "; ".join(problems.values()),
            },
            packages=frozenset({package.name, *names}),
            key=package.name,
            remedies=(Remedy(install=specs), Remedy(install=(package.name,)))
            if package.name in stack
            else (Remedy(install=specs),),
            # A notebook image holds hundreds of packages that a training run never imports.
            severity=None if package.name in stack else "note",
        )
    if not facts.whole:
        yield Unknown("the whole list of packages", "pip list")


def wrong_python(facts: Facts) -> Iterator[Fault | Unknown]:
    for name in index.packages() if facts.site else ():  # in a listing, the Python may be another one's
        package = facts.packages.get(name)
        if package and package.requires_python and _refuses(package.requires_python, facts.python):
            values = {"package": f"{name} {package.version}", "needs": package.requires_python}
            yield Fault(values, frozenset({name}), remedies=(Remedy(install=(name,)),))


def _refuses(requires_python: str, python: str | None) -> bool:
    try:
        return within(python, requires_python) is False
    except ValueError:  # old metadata has ranges such as ">=3.6.*"
        return False


def _problem(needed: Requirement, package: Package, facts: Facts) -> str | None:
    name = canonical(needed.name)
    if facts.has(name) is False:
        # conda meets some requirements with packages that leave no Python metadata.
        return None if package.origin == "conda" else f"{name} is not installed"
    version = parse_version(facts.version(name))
    if version is None or needed.specifier.contains(version, prereleases=True):
        return None
    if version.is_prerelease and needed.specifier.contains(version.base_version):
        return None  # NVIDIA's torch 2.6.0a0 stands for 2.6.0
    return f"{name} is {facts.version(name)}"


def _some(items: list[str]) -> str:
    return ", ".join(items) if len(items) <= 3 else f"{', '.join(items[:2])} and {len(items) - 2} more"
