"""Pinned, hashed packages, and their text in pip's format."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envcheck.errors import InputError
from envcheck.records.facts import Package
from envcheck.urls import file_name
from envcheck.versions import canonical

_PIN = re.compile(r"^([\w.-]+)(?:\[.*\])?(?:==([^\s;]+)| @ (\S+))(.*(?:\n +--hash=.*)*)", re.MULTILINE)


Kind = Literal["wheel", "source", "git", "checkout"]


@dataclass(frozen=True)
class Pin:
    name: str
    version: str  # empty where only a build would tell
    hashes: tuple[str, ...] = ()  # "sha256:..."; a commit and a checkout have none
    url: str | None = None  # of a commit, as pip takes it: git+https://host/name@COMMIT#subdirectory=folder
    kind: Kind = "wheel"
    path: str | None = None  # of a checkout, from the repository's root: "." or "src/trainer"
    editable: bool = False
    build_requires: tuple["Pin", ...] = ()  # the wheels that its build needs, with all that those require
    compiles_cuda: bool = False  # its build needs nvcc and the locked torch

    @property
    def spec(self) -> str:
        return f"{self.name} @ {self.url}" if self.url else f"{self.name}=={self.version}"

    @property
    def package(self) -> Package:
        if self.kind in ("git", "checkout"):
            return Package(self.name, self.version, origin="vcs" if self.kind == "git" else "editable")
        # PyTorch's own builds are known by their version, wherever they came from.
        if self.url is None or (self.name.startswith("torch") and "+" in self.version):
            return Package(self.name, self.version)
        return Package(self.name, self.version, origin="file", source=file_name(self.url))


def wheel_pin(name: str, url: str, hashes: tuple[str, ...] = ()) -> Pin:
    try:
        _, version, _, _ = parse_wheel_filename(file_name(url))
    except InvalidWheelFilename as error:
        raise InputError(f"the URL of {name} does not end in a wheel's file name") from error
    return Pin(canonical(name), str(version), hashes, url)


def read_pins(text: str, versions: Mapping[str, str] | None = None) -> dict[str, Pin]:
    """The named pins in a file that uv or envcheck wrote. Its options and comments are dropped.

    The file has no version for a commit or a source archive given by URL, so `versions` gives those, by name.
    Nor does it say which releases of an index are sources: each comes back as a wheel.
    """
    pins = []
    for name, version, url, rest in _PIN.findall(text):
        hashes = tuple(re.findall(r"--hash=(\S+)", rest))
        if not url:
            pins.append(Pin(canonical(name), version, hashes))
        elif file_name(url).endswith(".whl"):
            pins.append(wheel_pin(name, url, hashes))
        else:
            known = (versions or {}).get(canonical(name), "")
            pins.append(
                Pin(canonical(name), known, hashes, url, "git" if url.startswith("git+") else "source")
            )
    return {pin.name: pin for pin in pins}


def pins_text(pins: Iterable[Pin]) -> str:
    return "".join(
        " \\\n    --hash=".join([pin.spec, *pin.hashes]) + "\n"
        for pin in sorted(pins, key=lambda pin: pin.name)
    )
