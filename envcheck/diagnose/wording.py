"""A rule's sentences, with this environment's values in them."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping

from envcheck.catalog.torch_builds import index_url
from envcheck.diagnose import rule_facts
from envcheck.records.facts import Facts

FIELD = re.compile(r"\{\{|\}\}|\{([\w.-]+)\}")


def fill(template: str, values: Mapping[str, object], facts: Facts) -> str:
    def value_of(match: re.Match[str]) -> str:
        name = match[1]
        if name is None:
            return match[0][0]
        if name in values:
            return str(values[name])
        reading = rule_facts.read(facts, name)
        return "(unknown)" if reading.value is None and not reading.known else str(reading.value)

    return FIELD.sub(value_of, template)


def command(verb: str, specs: Collection[str], facts: Facts) -> str:
    """`install` or `uninstall`, for the installer that made this environment."""
    if facts.prediction:
        start = {"install": "require", "uninstall": "drop"}[verb]
        indexes = (f"--extra-index-url {url}" for url in indexes_for(specs))
        return " ".join([start, *map(_quoted, specs), *indexes])
    elsewhere = shlex.quote(facts.site.executable) if facts.site and not facts.site.active else None
    if facts.installer == "uv":
        start = f"uv pip {verb}" + (f" --python {elsewhere}" if elsewhere else "")
    else:
        start = f"{elsewhere} -m pip {verb}" if elsewhere else f"pip {verb}"
    return " ".join([start, *map(_quoted, specs), *_flags(specs, facts)])


def commands(uninstall: Collection[str], install: Collection[str], facts: Facts) -> str:
    """One line for both. Wheels by URL are installed apart, as they need flags that the rest must not get."""
    wheels = [spec for spec in install if "://" in spec and not facts.prediction]
    rest = [spec for spec in install if spec not in wheels]
    parts = (("uninstall", uninstall), ("install", rest), ("install", wheels))
    return " && ".join(command(verb, specs, facts) for verb, specs in parts if specs)


def remarked(line: str, remarks: Collection[str]) -> str:
    """A command, with the remarks as a comment that a shell skips."""
    return f"{line}   # {'; '.join(remarks)}" if remarks else line


def indexes_for(specs: Collection[str]) -> list[str]:
    """Where the builds that PyPI lacks, such as torch==2.11.0+cu126, are published."""
    tag = _torch_tag(specs)
    return [*([index_url(tag)] if tag else []), *_vllm_indexes(specs)]


def _flags(specs: Collection[str], facts: Facts) -> Iterator[str]:
    if any("://" in spec for spec in specs):  # the same version, built for another torch
        yield "--no-deps --force-reinstall"
    elif tag := _torch_tag(specs):
        yield f"--torch-backend {tag}" if facts.installer == "uv" else f"--extra-index-url {index_url(tag)}"
    yield from (f"--extra-index-url {url}" for url in _vllm_indexes(specs))


def _torch_tag(specs: Collection[str]) -> str | None:
    return next((spec.partition("+")[2] for spec in specs if spec.startswith("torch") and "+" in spec), None)


def _vllm_indexes(specs: Collection[str]) -> Iterator[str]:
    for spec in specs:
        if build := re.fullmatch(r"vllm==([\d.]+)\+(cu\d+)", spec):
            yield f"https://wheels.vllm.ai/{build[1]}/{build[2]}"


def _quoted(spec: str) -> str:
    # Double quotes suit every shell, but leave `$` and `!x` alive.
    return f'"{spec}"' if re.fullmatch(r"[\w.\[\],+*-]+([<>=~!]=?[\w.,+*-]+)+", spec) else shlex.quote(spec)
