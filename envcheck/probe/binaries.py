"""Read torch and its extensions in a live environment: their builds, and whether they would load."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from envcheck import cache
from envcheck.interfaces import compiled, elf, fatbin, loader
from envcheck.interfaces.elf import Elf, ElfError
from envcheck.interfaces.files import Folder
from envcheck.interfaces.loader import DamagedError, Library, Process, Refusal
from envcheck.interfaces.mangling import is_torch_symbol
from envcheck.records.facts import Build, Facts, Linkage, Package, Site, Unresolved
from envcheck.urls import editable_roots
from envcheck.versions import parse_version

Whence = Literal["LD_LIBRARY_PATH", "environment", "system"]
Reading = tuple[Build | None, Linkage | None]

_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")
# The driver's own libraries are absent from login nodes and image builds. The GPU rules judge it.
_DRIVER_LIBRARY = re.compile(r"libcuda\.so|libnvidia-")
_DRIVER_SYMBOL = re.compile(r"cu[A-Z]|nvml[A-Z]")


def with_binaries(facts: Facts, variables: Mapping[str, str]) -> Facts:
    """`facts`, with the build and linkage of torch and of each extension."""
    if facts.site is None or "torch" not in facts.packages:
        return facts
    names = [name for name in ("torch", *compiled.EXTENSIONS) if name in facts.packages]
    variables = {name: variables[name] for name in _LOADER_VARIABLES if name in variables}
    key = repr((facts.site.executable, facts.site.sys_path, names, variables))
    readings = cache.load("binaries", key)
    if readings is None:
        consulted = {Path(str(module.__file__)) for module in (compiled, elf, fatbin, loader)} | {
            Path(__file__)
        }
        found = _read(facts.site, names, variables, consulted)
        readings = {name: [part and asdict(part) for part in reading] for name, reading in found.items()}
        cache.store("binaries", key, readings, consulted)
    packages = dict(facts.packages)
    for name, (build, linkage) in readings.items():
        package = replace(packages[name], build=_build(build), linkage=_linkage(linkage))
        packages[name] = package if name == "torch" else _tied_to(package, facts.version("torch"))
    return replace(facts, packages=packages)


def read_torch_build(torch_folder: Path) -> Build:
    """Empty where the files do not tell."""
    files = Folder(torch_folder.parent)
    try:
        with compiled.open_binaries(files, compiled.TORCH_LIBRARIES) as libraries:
            return compiled.torch_build(files, libraries)
    except (OSError, ElfError):
        return Build()


def _read(
    site: Site, names: Sequence[str], variables: Mapping[str, str], consulted: set[Path]
) -> dict[str, Reading]:
    roots = [Path(entry) for entry in site.sys_path if entry]
    consulted.update(roots)
    torch = next((root / "torch" for root in roots if os.access(root / "torch/version.py", os.R_OK)), None)
    if torch is None:
        return {}
    consulted.update((torch, torch / "version.py", torch / "__init__.py", *torch.glob("lib/*.so")))
    builds = {"torch": read_torch_build(torch)}
    extensions = {
        name: _find_extension(name, [*roots, *editable_roots(site.metadata.get(name))], consulted)
        for name in names
        if name != "torch"
    }
    for name, (root, paths) in extensions.items():
        with suppress(OSError, ElfError), ExitStack() as stack:
            if binaries := [Elf(stack.enter_context(path.open("rb"))) for path in paths]:
                builds[name] = compiled.extension_build(name, Folder(root), binaries)
    linkages = {}
    # An interpreter or a library that we cannot follow leaves the remaining linkages unknown.
    with suppress(OSError, ElfError, DamagedError), Process(Path(site.executable), variables) as process:
        try:
            wheels = _cuda_wheel_folders(roots, builds["torch"], consulted)
            binaries_of = {name: paths for name, (_, paths) in extensions.items() if paths}
            for name, linkage in _link(process, torch, builds["torch"], wheels, binaries_of):
                linkages[name] = linkage
        finally:
            consulted.update(process.consulted)
    return {name: (builds.get(name), linkages.get(name)) for name in names}


def _find_extension(package: str, roots: Sequence[Path], consulted: set[Path]) -> tuple[Path, list[Path]]:
    folder = compiled.EXTENSIONS[package][0]
    for root in roots:
        consulted.update((root / folder, root / package / "version.py"))
        with suppress(OSError):
            listed = (f"{folder}/{name}".lstrip("/") for name in os.listdir(root / folder))  # noqa: PTH208
            paths = [root / name for name in compiled.extension_names(package, listed)]
            consulted.update(paths)
            if paths or (folder and (root / folder / "__init__.py").exists()):
                return root, paths
    return Path(), []


def _cuda_wheel_folders(roots: Sequence[Path], build: Build, consulted: set[Path]) -> list[Path]:
    """Where `_preload_cuda_deps` in torch/__init__.py looks: not in another CUDA major's folder."""
    own = f"cu{(build.cuda or '').partition('.')[0]}"
    folders = []
    for root in roots:
        consulted.add(root / "nvidia")
        with suppress(OSError):
            found = sorted((root / "nvidia").iterdir(), key=lambda path: (path.name != own, path.name))
            folders += [path / "lib" for path in found if path.name == own or not path.name[2:].isdigit()]
    return folders


def _link(
    process: Process,
    torch: Path,
    build: Build,
    wheels: Sequence[Path],
    extensions: Mapping[str, Sequence[Path]],
) -> Iterator[tuple[str, Linkage]]:
    """Follow `import torch`, then the import of each extension."""
    modules = sorted(torch.glob("_C.*so"))
    if not process.understood or len(modules) != 1:
        return
    # From 2.6 on, torch loads its CUDA wheels by path, so LD_LIBRARY_PATH cannot displace them:
    # https://github.com/pytorch/pytorch/issues/138460
    early = wheels if b"/proc/self/maps" in (torch / "__init__.py").read_bytes() else ()
    shared = torch / "lib/libtorch_global_deps.so"
    unresolved = _unresolved(process, [shared] if shared.exists() else [], torch, early, wheels, share=True)
    unresolved = unresolved or _unresolved(process, modules, torch, early, wheels)
    # ROCm and XPU builds load their runtimes in ways of their own.
    if not unresolved or build.backend in ("cuda", "cpu"):
        yield "torch", Linkage(unresolved)
    for name, paths in extensions.items() if not unresolved else ():
        yield name, Linkage(_unresolved(process, paths, torch, early, [*wheels, paths[0].parent]))


def _unresolved(
    process: Process,
    paths: Iterable[Path],
    torch: Path,
    early: Sequence[Path],
    late: Sequence[Path],
    *,
    share: bool = False,
) -> Unresolved | None:
    for path in paths:
        try:
            scope = process.load(path, share=share, early=early, late=late)
        except DamagedError as error:
            whence: Whence = "environment" if _in_environment(error.path, torch.parent) else "system"
            return Unresolved("damaged", error.path.name, str(error), provider_from=whence)
        if refusals := [refusal for refusal in process.refusals(scope) if not _excused(refusal)]:
            return _describe(refusals, torch.parent)
    return None


def _excused(refusal: Refusal) -> bool:
    if refusal.needed:
        return bool(_DRIVER_LIBRARY.match(refusal.needed))
    return bool(refusal.symbol and _DRIVER_SYMBOL.match(refusal.symbol))


def _describe(refusals: Sequence[Refusal], site_packages: Path) -> Unresolved:
    """The loader's first complaint, unless torch lacks symbols: then the rest follows from that."""
    torch_is_whole = not any(
        each.needed and each.needed.startswith(("libtorch", "libc10")) for each in refusals
    )
    of_torch = [each for each in refusals if each.symbol and is_torch_symbol(each.symbol)]
    if of_torch and torch_is_whole:
        refusals = sorted(of_torch, key=lambda each: len(str(each.symbol)))
    first = refusals[0]
    file = first.library.path.name
    if first.needed:
        return Unresolved("library", file, first.needed)
    provider = first.library.needs.get(first.version.library) if first.version else None
    symbols = [each.symbol for each in refusals if each.symbol and each.library is first.library]
    if first.version and not first.symbol:
        found = Unresolved("version", file, first.version.name)
    else:
        found = Unresolved("symbol", file, str(first.symbol), len(symbols))
        provider = provider or _namesake(first.library, found.name)
    if provider is None:
        return found
    return replace(found, provider=provider.path.name, provider_from=_whence(provider, site_packages))


def _namesake(library: Library, symbol: str) -> Library | None:
    """The library that a C symbol is named after: libnccl.so.2 for ncclCommRegister."""
    stems = {name: name.removeprefix("lib").partition(".")[0] for name in library.needs}
    named = [name for name, stem in stems.items() if len(stem) > 3 and symbol.startswith(stem)]
    return library.needs[max(named, key=len)] if named and not is_torch_symbol(symbol) else None


def _whence(library: Library, site_packages: Path) -> Whence:
    if _in_environment(library.path, site_packages):
        return "environment"
    return "LD_LIBRARY_PATH" if library.by_variable else "system"


def _in_environment(path: Path, site_packages: Path) -> bool:
    # conda keeps libraries under its prefix, which is three folders up from lib/python3.X/site-packages.
    prefix = (site_packages / "../../..").resolve()
    home = prefix if (prefix / "conda-meta").is_dir() else site_packages
    return Path(os.path.normpath(path)).is_relative_to(home) or path.resolve().is_relative_to(home.resolve())


def _tied_to(extension: Package, torch: str | None) -> Package:
    """An extension that links to this torch's C++ interface cannot be expected to link to another's."""
    build, version = extension.build, parse_version(torch)
    if build is None or build.cxx11_abi is None or version is None or extension.linkage != Linkage():
        return extension
    return replace(extension, build=replace(build, torch=f"{version.major}.{version.minor}"))


def _build(record: Mapping[str, Any] | None) -> Build | None:
    return compiled.build_from(record) if record else None


def _linkage(record: Mapping[str, Any] | None) -> Linkage | None:
    return Linkage(record["unresolved"] and Unresolved(**record["unresolved"])) if record else None
