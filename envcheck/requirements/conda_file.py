"""conda's environment.yml: its own packages first, then one run of pip."""

import re
from pathlib import Path

import yaml

from envcheck.catalog.labels import labelled_build
from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.records.run import Location
from envcheck.requirements.pip_file import PipLines
from envcheck.secrets import redact
from envcheck.versions import canonical, parse_version
from envcheck.yaml_syntax import parse_yaml

# channel::name=version=build; a range leaves the version unknown.
_MATCH_SPEC = re.compile(r"(?:\S+::)?([\w.-]+)\s*(?:(==?|\s)\s*(\d[\w.]*?)(\.?\*)?(?:[=\s](\S+))?|.*)")


def read_environment(text: str, path: Path) -> list[InstallPlan]:
    root = parse_yaml(text, str(path))
    entries = _listed(root, "dependencies")
    if not entries:
        raise InputError(f"{path} has no list of dependencies")
    conda, pip = [], PipLines()
    for entry in dict.fromkeys(entries):
        if isinstance(entry, yaml.ScalarNode) and (
            found := read_conda_spec(entry.value, _location(entry, path))
        ):
            conda.append(found)
        for line in _listed(entry, "pip"):
            if isinstance(line, yaml.ScalarNode):
                pip.add(line.value.replace("-r file:", "-r "), _location(line, path))
    asked = next((re.search(r"n\s*=*\s*(3\.\d+)", one.text) for one in conda if one.name == "python"), None)
    steps = (InstallStep(tuple(conda), resolves=False, files=(str(path),)), pip.step)
    return [InstallPlan(steps, python=asked and asked[1], unread=tuple(pip.unread))]


def read_conda_spec(text: str, location: Location) -> RequirementLine | None:
    spec = _MATCH_SPEC.fullmatch(text.strip())
    if spec is None:
        return None
    name, operator, version, star, build = spec.groups()
    name = "torch" if canonical(name) == "pytorch" else canonical(name)
    # To conda, =2.5 is any 2.5.x.
    exact = parse_version(version) and not star and (operator == "==" or build or version.count(".") >= 2)
    cuda = labelled_build(build or "").cuda if name == "torch" else None
    label = f"+cu{cuda.replace('.', '')}" if cuda else ""
    return RequirementLine(
        location, redact(spec[0])[:120], name, f"=={version}{label}" if exact else "", source="conda"
    )


def range_on_pypi(requirement: RequirementLine) -> str:
    """The releases on PyPI that match one of conda's specs."""
    bounds = re.sub(r"^(\S+::)?[\w.-]+\s*", "", requirement.text)
    if re.fullmatch(r"([<>!]=?\s*\d[\w.]*,?\s*)+", bounds):
        return bounds.replace(" ", "")
    series = re.match(r"=*\s*(\d+(?:\.\d+)*)", bounds)
    return requirement.specifier.partition("+")[0] or (f"=={series[1]}.*" if series else "")


def _listed(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            if name.id == "scalar" and name.value.lower() == key and isinstance(value, yaml.SequenceNode):
                return list(value.value)
    return []


def _location(node: yaml.Node, path: Path) -> Location:
    return Location(str(path), node.start_mark.line + 1)
