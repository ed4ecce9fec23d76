"""Fill in the templates under docker/."""

from collections.abc import Mapping
from string import Template

from envcheck import bundled


class _AtTemplate(Template):
    delimiter = "@"  # `$` is Docker's and the shell's


def render(name: str, values: Mapping[str, object]) -> str:
    """`@{NAME}` is that value. Lines between `@if NAME` and `@end` are kept if it is not empty."""
    kept: list[str] = []
    conditions: list[object] = []
    for line in (bundled.DOCKER / f"{name}.in").read_text(encoding="utf-8").splitlines():
        if line.startswith("@if "):
            conditions.append(values[line.removeprefix("@if ")])
        elif line == "@end":
            conditions.pop()
        elif all(conditions):
            kept.append(line)
    return _AtTemplate("\n".join(kept) + "\n").substitute(values)
