"""Pinned, hashed packages, and their text in pip's format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envcheck.errors import InputError
from envcheck.records.facts import Package
from envcheck.urls import file_name
from envcheck.versions import canonical

_PIN = re.compile(r"^([\w.-]+)(?:\[.*\])?(?:==([^\s;]+)| @ (\S+))(.*(?:\n +--hash=.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    hashes: tuple[str, ...] = ()  # "sha256:..."
    url: str | None = None

    @property
    def spec(self) -> str:
        return f"{self.name} @ {self.url}" if self.url else f"{self.name}=={self.version}"

    @property
    def package(self) -> Package:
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


def read_pins(text: str) -> dict[str, Pin]:
    """The pins in a file that uv or envcheck wrote. Its options and comments are dropped."""
    pins = []
    for name, version, url, rest in _PIN.findall(text):
        hashes = tuple(re.findall(r"--hash=(\S+)", rest))
        pins.append(wheel_pin(name, url, hashes) if url else Pin(canonical(name), version, hashes))
    return {pin.name: pin for pin in pins}


def pins_text(pins: Iterable[Pin]) -> str:
    return "".join(
        " \\\n    --hash=".join([pin.spec, *pin.hashes]) + "\n"
        for pin in sorted(pins, key=lambda pin: pin.name)
    )
