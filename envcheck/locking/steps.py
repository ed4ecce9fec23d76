"""A lock as an ordered list of install steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from envcheck.locking.pins import Kind, Pin

REQUIREMENTS = "requirements.txt"
FLASH_ATTN = "flash-attn.txt"


@dataclass(frozen=True)
class Step:
    """One call of the installer. Its pins are built alike, with the same build requirements."""

    kind: Kind
    pins: tuple[Pin, ...] = ()  # none for the wheels, which are the rest of requirements.txt

    @property
    def compiles_cuda(self) -> bool:
        return any(pin.compiles_cuda for pin in self.pins)

    @property
    def names(self) -> str:
        return ", ".join(pin.name for pin in self.pins)


def steps_of(pins: Iterable[Pin]) -> tuple[Step, ...]:
    """Wheels, sources, commits, then checkouts. What compiles CUDA follows the rest of its kind."""
    groups: dict[object, list[Pin]] = {}
    for pin in sorted(pins, key=_place):
        stands_alone = pin.kind != "wheel" and file_of(pin) != REQUIREMENTS
        groups.setdefault(pin.name if stands_alone else (pin.kind, pin.build_requires), []).append(pin)
    return tuple(
        Step("wheel") if group[0].kind == "wheel" else Step(group[0].kind, tuple(group))
        for group in groups.values()
    )


def _place(pin: Pin) -> tuple[int, bool, str]:
    """Checkouts stay in the order that the repository installs them in."""
    if pin.kind == "checkout":
        return get_args(Kind).index(pin.kind), False, ""
    return get_args(Kind).index(pin.kind), pin.compiles_cuda, pin.name


def file_of(pin: Pin) -> str | None:
    """The requirements file that holds the pin, or None if only install.sh does.

    requirements.txt has all that an installer can take by hash and in one go.
    """
    if pin.kind in ("git", "checkout"):
        return None
    if pin.compiles_cuda:
        return FLASH_ATTN if pin.name == "flash-attn" else None
    return REQUIREMENTS


def beyond_requirements(steps: Iterable[Step]) -> list[Pin]:
    """The pins that requirements.txt lacks."""
    return [pin for step in steps for pin in step.pins if file_of(pin) != REQUIREMENTS]


def checkouts(steps: Iterable[Step]) -> list[Pin]:
    return [pin for step in steps for pin in step.pins if pin.kind == "checkout"]
