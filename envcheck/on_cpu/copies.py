"""This package as the processes under test import it."""

from pathlib import Path

NAME = "envcheck_on_cpu"


def renamed(source: str) -> str:
    """For code that imports this package. The environment under test may hold another envcheck."""
    return source.replace("from envcheck.on_cpu", f"from {NAME}")


def sources() -> dict[str, str]:
    files = sorted(file for file in Path(__file__).parent.glob("*.py") if file.name != "copies.py")
    return {f"{NAME}/{file.name}": renamed(file.read_text(encoding="utf-8")) for file in files}
