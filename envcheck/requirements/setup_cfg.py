"""setup.cfg: https://setuptools.pypa.io/en/latest/userguide/declarative_config.html"""

import configparser
import re
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.run import Location
from envcheck.requirements.pip_file import PipLines
from envcheck.requirements.project import Listed, Project
from envcheck.requirements.project_version import version_by_directive
from envcheck.requirements.spec import read_spec
from envcheck.versions import canonical

SETUPTOOLS = ("setuptools>=40.8.0",)  # what installers build with where a project names nothing


def read_setup_cfg(text: str, path: Path) -> Project | None:
    """None if it only configures other tools."""
    if not re.search(r"^\[(options[.\]]|metadata\])", text, re.MULTILINE):
        return None
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise InputError(f"{path} is not a valid setup.cfg ({type(error).__name__})") from error

    def value(section: str, key: str) -> str:
        spelled = (parser.get(section, one, fallback="") for one in (key, key.replace("_", "-")))
        return next(filter(None, spelled), "").strip()

    extras = parser["options.extras_require"] if parser.has_section("options.extras_require") else {}
    setup_requires = _listed(value("options", "setup_requires"), text, path).requirements
    return Project(
        path,
        canonical(value("metadata", "name")) or None,
        version_by_directive(value("metadata", "version"), path.parent),
        Listed(files=(str(path),)) + _listed(value("options", "install_requires"), text, path),
        {canonical(name): _listed(extras[name].strip(), text, path) for name in extras},
        requires_python=value("options", "python_requires") or None,
        build_requires=(*SETUPTOOLS, *(one.text for one in setup_requires)),
        scripts=tuple(re.findall(r"=\s*([\w.]+):", value("options.entry_points", "console_scripts"))),
    )


def _listed(value: str, text: str, path: Path) -> Listed:
    found = PipLines()
    if value.startswith("file:"):
        for name in value.removeprefix("file:").split(","):
            found.include(path.parent / name.strip(), "requirement")
        return Listed(tuple(found.requirements), unread=tuple(found.unread), files=tuple(found.files))
    # On one line, a semicolon parts the requirements, unless a marker follows it.
    specs = value.split("\n") if "\n" in value else re.split(r";(?![^;]*['\"])", value)
    for spec in filter(None, (re.sub(r"(^|\s)#.*", "", one).strip() for one in specs)):
        place = re.search(rf"(^[ \t]+|=[ \t]*|;[ \t]*){re.escape(spec)}(?![\w-])", text, re.MULTILINE)
        line = place and text.count("\n", 0, place.end()) + 1
        found.requirements.append(read_spec(spec, Location(str(path), line)))
    return Listed(tuple(found.requirements))
