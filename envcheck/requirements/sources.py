"""A requirement taken from elsewhere than an index, as uv's and Poetry's tables say it."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from envcheck.records.installs import RequirementLine
from envcheck.requirements.spec import read_spec


def from_source(requirement: RequirementLine, source: Mapping[str, Any], file: Path) -> RequirementLine:
    """With the `git`, `url` or `path` of `source` in place of its range. A path starts beside `file`."""
    subdirectory = f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        place = git_url(str(source["git"]), revision and str(revision)) + subdirectory
    elif "url" in source:
        place = f"{source['url']}{subdirectory}"
    elif "path" in source:
        place = os.path.abspath(file.parent / str(source["path"]))  # noqa: PTH100 - links are not followed
    else:
        return requirement
    found = read_spec(place, requirement.location)
    return replace(
        requirement,
        text=found.text if found.source == "wheel" else requirement.text,
        specifier="",
        url=found.url,
        source=found.source,
        editable=bool(source.get("editable")),
        problem=requirement.problem or found.problem or (None if found.url else "its source is not a URL"),
    )


def git_url(remote: str, revision: str | None = None) -> str:
    """A remote as `git clone` takes it, in the form that a requirement has."""
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", remote.removeprefix("git+"))
    return f"git+{url}@{revision}" if revision else f"git+{url}"
