"""What is wrong with a list of requirements itself, whatever the packages then do."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from packaging.specifiers import SpecifierSet

from envcheck.catalog import cuda, flash_attn, index
from envcheck.catalog.builds import host_arch, torch_build
from envcheck.catalog.rules import Remedy
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.records.findings import Severity
from envcheck.records.installs import InstallPlan, InstallStep, Prediction, RequirementLine
from envcheck.requirements.predict.candidates import TORCH_FAMILY, has_wheel, pin_of, refusal
from envcheck.versions import minor, parse_version, within


def unreadable(facts: Facts) -> Iterator[Fault | Unknown]:
    for requirement in _prediction(facts).requirements:
        if requirement.problem:
            meant = None if "shell" in requirement.problem else _likely_meant(requirement)
            if "no such option" in requirement.problem:
                fix = "Take that option out of this file, or respell it. `pip install` itself may take it."
                yield _fault(requirement, fix, problem=requirement.problem.removeprefix("pip stops here: "))
                continue
            fix = (
                f"Did you mean {meant}?"
                if meant
                else "Write it as name==1.2.3, quoted if it is in a command."
            )
            problem = requirement.problem[0].lower() + requirement.problem[1:]
            yield _fault(requirement, fix, instead=meant, problem=problem)
    for location in _prediction(facts).plan.unread:
        yield Unknown(f"what {location} installs", "name those requirements or their file to envcheck check")


def unquoted(facts: Facts) -> Iterator[Fault]:
    for requirement in _prediction(facts).requirements:
        if requirement.unquoted:
            yield _fault(requirement, "Put it in quotes.")


def no_such_version(facts: Facts) -> Iterator[Fault | Unknown]:
    for step, requirement, matching in _from_index(facts):
        name, pin = str(requirement.name), parse_version(pin_of(SpecifierSet(requirement.specifier)))
        elsewhere = _may_come_from_elsewhere(name, step)
        if pin and pin.local:
            if not elsewhere and step.resolves:
                where = f"https://download.pytorch.org/whl/{pin.local}" if name in TORCH_FAMILY else "URL"
                fix = f"Add --extra-index-url {where}, unless pip's settings have it."
                yield _fault(requirement, fix, "warning", problem="PyPI takes no version with a + label")
        elif pin and pin.is_prerelease and pin.dev != 0:  # the index leaves them out
            yield Unknown(f"whether {name} {pin} is published", "pass --online")
        elif pin and pin.is_devrelease and not elsewhere:
            fix = f"Name the commit ({name} @ git+URL@COMMIT), or a release: {_likely_meant(requirement)}"
            yield _fault(
                requirement, fix, "warning", problem="a .dev0 version is as a rule built from a checkout"
            )
        elif not matching and not (pin and pin.is_prerelease) and not _beyond_index(requirement):
            # A build of that number may be on the other index, or in the image.
            unsure = (elsewhere and name in TORCH_FAMILY) or (
                _prediction(facts).plan.image is not None and pin is None
            )
            problem = f"PyPI has no such release of {name}"
            meant = _likely_meant(requirement)
            fix = f"Did you mean {meant}?"
            yield _fault(requirement, fix, "warning" if unsure else None, meant, problem=problem)


def yanked(facts: Facts) -> Iterator[Fault]:
    for _, requirement, matching in _from_index(facts):
        if matching and all(release.yanked for release in matching):
            exact = pin_of(SpecifierSet(requirement.specifier))
            effect = "An exact pin still installs it." if exact else "Installers skip it, so nothing matches."
            later = (one for one in index.releases(str(requirement.name)) if one.date >= matching[-1].date)
            newer = (
                one.version
                for one in later
                if within(one.version, f">{matching[-1].version}") and not one.yanked
            )
            instead = next((f"{requirement.name}=={version}" for version in newer), None) or _likely_meant(
                requirement
            )
            yield _fault(
                requirement, f"Require {instead}.", None if exact else "error", instead, effect=effect
            )


def not_for_target(facts: Facts) -> Iterator[Fault]:
    for _, requirement, matching in _from_index(facts):
        if matching and all(refusal(release, facts) for release in matching):
            usable = [
                one
                for one in index.releases(str(requirement.name))
                if not (one.yanked or refusal(one, facts))
            ]
            later = (one for one in usable if within(one.version, f">{matching[-1].version}"))
            nearest = next(later, usable[-1] if usable else None)
            instead = f"{requirement.name}=={nearest.version}" if nearest else None
            start = f"Require {instead}, or name" if instead else "Name"
            fix = f"{start} the Python or machine that this is for: --python-version, --arch, --glibc."
            problem = f"{requirement.name} {matching[-1].version} {refusal(matching[-1], facts)}"
            yield _fault(requirement, fix, instead=instead, problem=problem)
    for requirement in _prediction(facts).requirements:
        tag = (
            re.search(r"-cp3(\d+)-cp3\d+-[^-]+\.whl$", requirement.text)
            if requirement.source == "wheel"
            else None
        )
        if tag and within(facts.python, f"==3.{tag[1]}.*") is False:
            wanted = "cp" + minor(str(facts.python)).replace(".", "")
            fix = f"Name its {wanted} wheel, or pass --python-version 3.{tag[1]} if that is the target."
            yield _fault(requirement, fix, problem=f"This wheel is for Python 3.{tag[1]}, not {facts.python}")


def conflicts(facts: Facts) -> Iterator[Fault]:
    for conflict in _prediction(facts).conflicts:
        blamed, fix = (
            conflict.requirements[-1],
            "Loosen one of them; `envcheck lock` then finds a stack that works.",
        )
        instead = None
        if conflict.way_out:
            blamed, version = conflict.way_out
            instead = f"{blamed.name}=={version}"
            fix = f"Require {instead} in place of {blamed.text}."
        lines = " and ".join(requirement.text for requirement in conflict.requirements[:3])
        yield _fault(
            blamed, fix, instead=instead, lines=lines, reason=conflict.reason, date=index.index_date()
        )


def unresolvable(facts: Facts) -> Iterator[Fault | Unknown]:
    for dry_run in _prediction(facts).dry_runs:
        if dry_run.refusal:
            yield Fault({"reason": dry_run.refusal})
        for name in dry_run.left_out:
            yield Unknown(
                f"what {name} requires", "only a build tells; run envcheck doctor after the install"
            )


def displaced(facts: Facts) -> Iterator[Fault]:
    for one in _prediction(facts).displaced:
        if one.way_out:
            instead = "==".join(one.way_out)
            fix = f"Require {instead} in the later command."
            fault = _fault(one.requirement, fix, instead=instead, version=one.version)
            yield replace(fault, packages=frozenset(one.way_out[:1]))
        else:
            fix = "Install them in one command, so that the installer must honour both."
            yield _fault(one.requirement, fix, version=one.version)


def flash_attn_before_torch(facts: Facts) -> Iterator[Fault]:
    for step, requirement, _ in _from_index(facts):
        if requirement.name == "flash-attn" and requirement.role == "requirement" and step.isolated:
            yield _fault(
                requirement,
                f'Install it after the rest: pip install --no-build-isolation "{_as_spec(requirement)}"',
            )


def compiled_here(facts: Facts) -> Iterator[Fault]:
    image = _prediction(facts).plan.image
    for name in index.packages():
        package = facts.packages.get(name)
        release = index.release(name, package.version) if package and not package.origin else None
        why = _why_compiled(name, release, facts) if release and "+" not in str(facts.version(name)) else None
        if why and release:
            no_nvcc = name == "flash-attn" and image is not None and image.nvcc is False
            values = {"package": f"{name} {release.version}", "why": why}
            values["effect"] = "The base image has no nvcc, so it fails." if no_nvcc else "It can take hours."
            fix = Remedy(install=(name,)) if name != "flash-attn" else Remedy(_FLASH_ATTN_FIX)
            yield Fault(values, frozenset({name}), remedies=(fix,), severity="error" if no_nvcc else None)


_FLASH_ATTN_FIX = (
    "`envcheck lock --with flash-attn` picks a torch that has a wheel, or builds for just your GPU."
)


def image_too_new(facts: Facts) -> Iterator[Fault | Unknown]:
    image = _prediction(facts).plan.image
    geforce = any(re.search(r"GeForce|[RG]TX ?\d0[5-9]0", gpu.name or "") for gpu in facts.machine.gpus or ())
    if not (image and image.cuda and geforce):
        return
    ceiling = cuda.driver_ceiling(facts.machine)
    if ceiling is None:
        yield rule_facts.unknown("gpu.driver")
    elif within(image.cuda, f">{ceiling}"):
        yield Fault({"image": image.name, "cuda": image.cuda, "ceiling": ceiling}, location=image.location)


def _why_compiled(name: str, release: index.Release, facts: Facts) -> str | None:
    if name != "flash-attn":
        native = any(wheels.arch != "any" for one in index.releases(name) for wheels in one.wheels)
        missing = native and release.sdist and not has_wheel(release, facts)
        return "PyPI has no wheel of it for this Python, architecture and glibc" if missing else None
    torch, build = facts.version("torch"), torch_build(facts)
    if torch is None or flash_attn.built_for(release.version, torch, build.cuda) is None:
        return None
    if host_arch(facts) != "x86_64" or build.cuda is None:
        return None
    # Its setup.py takes a wheel of the wrong ABI too, which another rule reports.
    wheels = flash_attn.official_wheels(torch.partition("+")[0], replace(build, cxx11_abi=True), facts.python)
    if any(wheel.version in (release.version, release.version.partition(".post")[0]) for wheel in wheels):
        return None
    return f"It has no official wheel for torch {torch} with CUDA {build.cuda} and this Python"


def _prediction(facts: Facts) -> Prediction:
    return facts.prediction or Prediction(InstallPlan(()))


def _from_index(facts: Facts) -> Iterator[tuple[InstallStep, RequirementLine, Sequence[index.Release]]]:
    """Each readable requirement for an indexed package, with the releases that it admits."""
    for step in _prediction(facts).plan.steps:
        if "--no-index" in step.index_options:
            continue
        for requirement in step.requirements:
            if (
                requirement.source == "index"
                and not requirement.problem
                and requirement.name in index.packages()
            ):
                bounds = re.sub(r"\+[\w.-]+", "", requirement.specifier)
                releases = index.releases(str(requirement.name))
                yield step, requirement, [one for one in releases if within(one.version, bounds)]


def _may_come_from_elsewhere(name: str, step: InstallStep) -> bool:
    places = [option for option in step.index_options if not option.startswith(("--pre", "--trusted-host"))]
    places += (line.index for line in step.requirements if line.name == name and line.index)
    return any("pypi.org" not in place for place in places)


def _beyond_index(requirement: RequirementLine) -> bool:
    """Whether it may be a release made after the index, and not a mistake."""
    newest = parse_version(index.releases(str(requirement.name))[-1].version)
    edges = (parse_version(bound.version.removesuffix(".*")) for bound in SpecifierSet(requirement.specifier))
    lowest = min(filter(None, edges), default=None)
    return bool(newest and lowest and newest <= lowest and lowest.major <= newest.major + 1)


def _likely_meant(requirement: RequirementLine) -> str | None:
    """The release whose digits are most like those written."""
    written = re.sub(
        r"[\W_]+|dev\d*", "", requirement.text.partition(";")[0][len(requirement.name or "") :]
    ).lstrip("0")
    releases = [one.version for one in index.releases(requirement.name or "") if not one.yanked]
    if not (releases and re.search(r"\d", written)):
        return None

    def likeness(version: str) -> float:
        return SequenceMatcher(None, written, version.replace(".", "").lstrip("0")).ratio()

    parsed = parse_version(pin_of(SpecifierSet(requirement.specifier)))
    same_series = [one for one in releases if parsed and within(one, f"=={parsed.major}.{parsed.minor}.*")]
    return f"{requirement.name}=={max(reversed(same_series or releases), key=likeness)}"


def _as_spec(requirement: RequirementLine) -> str:
    return f"{requirement.name}{requirement.specifier}"


def _fault(
    requirement: RequirementLine,
    fix: str,
    severity: Severity | None = None,
    instead: str | None = None,
    **values: object,
) -> Fault:
    return Fault(
        {"name": requirement.name or "this line", "wanted": _as_spec(requirement), **values},
        frozenset(filter(None, [requirement.name])),
        key=f"{requirement.location} {requirement.text}",
        remedies=(Remedy(fix),),
        severity=severity,
        location=requirement.location,
        excerpt=requirement.text,
        instead=instead,
    )
