"""flash-attn's official wheels, which are attached to its GitHub releases."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from envcheck.catalog.cuda import major
from envcheck.catalog.tables import table
from envcheck.records.facts import Build
from envcheck.versions import within


@dataclass(frozen=True)
class Wheel:
    version: str
    url: str | None  # None if the Python is not known
    toolkit: str
    glibc: str | None

    def serves(self, glibc: str | None, capability: str | None) -> bool:
        """What is not known of the machine rules nothing out."""
        if self.glibc and within(glibc, f"<{self.glibc}"):
            return False
        return not (within(capability, ">=10") and within(self.toolkit, "<12.8"))


def official_wheels(torch: str, build: Build, python: str | None, arch: str = "x86_64") -> tuple[Wheel, ...]:
    """The Linux wheels that load under this torch and Python, the one to prefer first."""
    if build.cuda is None or build.cxx11_abi is None:
        return ()
    wheels = [
        Wheel(
            version,
            python and _url(row, version, torch, build, python, arch),
            row["toolkit"],
            row.get("glibc"),
        )
        for version, row in _rows()
        if within(minor(torch), row["torch"])
        and arch in row.get("arch", ["x86_64"])
        and within(python and minor(python), row["python"]) is not False
        and major(row["toolkit"]) == major(build.cuda)
        and (build.cxx11_abi or not cxx11_abi_only(version))
    ]
    return tuple(reversed(wheels))


def built_for(version: str, torch: str, cuda: str | None) -> bool | None:
    """Whether a release has wheels for this torch; None if the table lacks the release."""
    # A later post-release is built from the same matrix.
    rows = [row for release, row in _rows() if release in (version, version.partition(".post")[0])]
    if not rows:
        return None
    # The older releases have CUDA 11 files too, so only CUDA 13 is told apart.
    rows = [row for row in rows if cuda is None or (major(cuda) >= 13) == (major(row["toolkit"]) >= 13)]
    return any(within(minor(torch), row["torch"]) for row in rows)


def cxx11_abi_only(version: str) -> bool:
    return bool(within(version, table("flash_attn")["cxx11_abi_only"]))


def symbols_differ(torch: str, other: str) -> bool:
    """Whether it is proven that a wheel built for one of two releases of torch fails under the other."""
    return any(
        within(minor(torch), f">={first}") != within(minor(other), f">={first}")
        for first in table("flash_attn")["torch_breaks"]
    )


def minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _rows() -> Iterator[tuple[str, dict[str, Any]]]:
    return ((version, row) for row in table("flash_attn")["wheels"] for version in row["releases"])


def _url(row: dict[str, Any], version: str, torch: str, build: Build, python: str, arch: str) -> str:
    label = f"cu{row['cuda']}torch{minor(torch)}cxx11abi{str(build.cxx11_abi).upper()}"
    tag = "cp" + minor(python).replace(".", "")
    template: str = table("flash_attn")["url"]
    return template.format(
        version=version, file=quote(f"flash_attn-{version}+{label}-{tag}-{tag}-linux_{arch}.whl")
    )
