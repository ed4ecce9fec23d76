"""Which indexed releases an installer would consider on the target, and what each then needs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envcheck.catalog import index
from envcheck.catalog.builds import host_arch
from envcheck.catalog.declared import binding
from envcheck.catalog.torch_builds import cuda_builds, local_tag
from envcheck.records.facts import Facts
from envcheck.records.installs import InstallStep
from envcheck.versions import minor, parse_version, within

TORCH_FAMILY = ("torch", "torchvision", "torchaudio")

_TORCH_INDEX = re.compile(r"--(extra-)?index-url=.*/whl/(cu\d+|cpu|rocm[\d.]+)/?")
_EXTRA = re.compile(r"""\bextra == ["']([\w.-]+)["']""")


@dataclass
class Candidates:
    target: Facts
    step: InstallStep
    _needs: dict[tuple[str, str, frozenset[str]], list[Requirement]] = field(default_factory=dict)
    _versions: dict[str, list[str]] = field(default_factory=dict)

    def versions(self, name: str) -> list[str]:
        """Newest first."""
        if name not in self._versions:
            self._versions[name] = list(self._installable(name))
        return self._versions[name]

    def _installable(self, name: str) -> Iterator[str]:
        tag, only = self._torch_index
        for release in reversed(index.releases(name)):
            if release.yanked or refusal(release, self.target):
                continue
            needs_label = only and name == "torch" and tag  # PyTorch's index has no plain builds
            if not needs_label or self.labelled(name, release.version) != release.version:
                yield release.version

    def labelled(self, name: str, version: str) -> str:
        """Installers prefer 2.5.1+cu121 on PyTorch's index to PyPI's 2.5.1."""
        tag, _ = self._torch_index
        if tag is None or name != "torch" or "+" in version:
            return version
        built = [local_tag(str(one.cuda)) for one in cuda_builds(version, host_arch(self.target))]
        return f"{version}+{tag}" if tag in built or not tag.startswith("cu") else version

    def needs(self, name: str, version: str, extras: Iterable[str]) -> list[Requirement]:
        key = name, version, frozenset(extras)
        if key not in self._needs:
            release = index.release(name, version)
            lines = (
                _EXTRA.sub(
                    lambda one: 'os_name != ""' if one[1].replace("_", "-") in key[2] else one[0], line
                )
                for line in (release and release.requires) or ()
            )
            found = binding(lines, self.target)
            other_build = "+" in self.labelled(name, version)
            self._needs[key] = [one for one in found if not (other_build and one.name.startswith("nvidia"))]
        return self._needs[key]

    @cached_property
    def _torch_index(self) -> tuple[str | None, bool]:
        """The label of PyTorch's index, such as cu124, and whether that is the only index."""
        own = (
            f"--index-url={one.index}" for one in self.step.requirements if one.name == "torch" and one.index
        )
        found = next(filter(None, map(_TORCH_INDEX.fullmatch, (*own, *self.step.index_options))), None)
        return (found[2], not found[1]) if found else (None, False)


def refusal(release: index.Release, target: Facts) -> str | None:
    """Why the target cannot install a release at all, in words that follow its name."""
    try:
        if within(target.python, release.requires_python or "") is False:
            return f"requires Python {release.requires_python}"
    except ValueError:  # old metadata has ranges such as ">=3.6.*"
        pass
    if release.sdist or has_wheel(release, target):
        return None
    machine = target.machine
    if not release.has_wheel(arch=machine.arch):
        return f"has no wheel for Linux {machine.arch or ''}".strip()
    if not release.has_wheel(target.python, machine.arch):
        return f"has no wheel for Python {minor(str(target.python))}"
    return f"has no wheel for glibc {machine.glibc}"


def has_wheel(release: index.Release, target: Facts) -> bool:
    """True also on other systems than Linux, whose wheels the index does not list."""
    machine = target.machine
    return machine.system not in (None, "Linux") or release.has_wheel(
        target.python, machine.arch, machine.glibc
    )


def pin_of(specifier: SpecifierSet) -> str | None:
    exact = (bound.version for bound in specifier if bound.operator in ("==", "==="))
    return next((version for version in exact if parse_version(version)), None)
