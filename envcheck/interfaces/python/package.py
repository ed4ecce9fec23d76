"""A package's files as a Source. Only the modules that are asked about are parsed."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property

from envcheck.interfaces.files import PackageFiles
from envcheck.interfaces.python.expressions import reference
from envcheck.interfaces.python.record import ABSENT, ANY, MODULE, OPAQUE, Definition, Step, split, top
from envcheck.interfaces.python.summary import Summary, summarise

_EXPORTS = re.compile(rb"^__all__ = [\[(](.*?)[\])]", re.DOTALL | re.MULTILINE)
_QUOTED = re.compile(rb"""["'](\w+)["']""")


class PackageSource:
    def __init__(self, files: PackageFiles, package: str) -> None:
        self.files, self.package = files, package
        self._summaries: dict[str, Summary] = {}
        self._paths: dict[str, str | None] = {}
        self._exports: dict[tuple[str, str | None], frozenset[str]] = {}
        self._binaries: dict[str, list[str]] = {}  # by folder
        self._folders: dict[str, dict[str, list[str]]] = {}

    def definition(self, module: str, name: str) -> Definition:
        if not name:
            return self._module(module)
        found = self.summary(module).definitions
        # `from . import x` binds x to itself.
        if name in found and reference(found[name].value) != f"{module}:{name}":
            return found[name]
        owner, dot, _ = name.partition(".")
        if dot:
            return found.get(f"{owner}.{ANY}", ABSENT)
        if self._path(f"{module}.{name}"):
            return Definition("lazy", f"{module}.{name}:")
        if module == self.package and self._path(module) == module:
            return self._module(f"{module}.{name}")
        return self._from_stars(module, name, set())

    def steps(self, module: str, name: str) -> Sequence[Step]:
        """Of steps within the package, only those that load or run more code: the rest cannot fail."""
        steps = []
        for step in self.summary(module).steps.get(name, ()):
            origin, imported, _ = split(step.target)
            if top(origin) != self.package or (name and step.action == "call"):
                steps.append(step)
            elif step.action == "import":
                lazy = (
                    imported and self._is_package(origin) and self.definition(origin, imported).kind == "lazy"
                )
                steps.append(step if lazy else step._replace(target=f"{origin}:"))
        return list({repr(step): step for step in steps}.values())

    def fingerprint(self, modules: Iterable[str]) -> str:
        """Equal for two copies of a package only if these modules' files are."""
        paths = filter(None, map(self._path, sorted(modules)))
        listing = " ".join(f"{path} {self.checksum(path)}" for path in paths if path.endswith(".py"))
        return hashlib.sha256(listing.encode()).hexdigest()[:16]

    def checksum(self, path: str) -> str:
        """The CRC and size, which a wheel's zip directory gives without the file being read."""
        data = self.files.read(path)
        return f"{zlib.crc32(data):08x}-{len(data)}"

    def read_summary(self, path: str, module: str) -> Summary:
        source = self.files.read(path).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        return summarise(source, module, is_package=path.endswith("/__init__.py"))

    def read_exports(self, path: str) -> frozenset[str]:
        source = self.files.read(path)
        listed = _EXPORTS.search(source, source.rfind(b"\n__all__ = ") + 1)
        return frozenset(name.decode() for name in _QUOTED.findall(listed[1])) if listed else frozenset()

    def _module(self, module: str) -> Definition:
        parent, _, name = module.rpartition(".")
        if parent and self._is_inside_a_binary(parent):
            return OPAQUE  # the folders beside it hold only stubs, as in torch/_C/_dynamo
        if path := self._path(module):
            return OPAQUE if path.endswith(".so") else MODULE
        if not parent:
            return ABSENT
        if self._module(parent) is not MODULE:
            return self._module(parent)
        if parent == self.package and self._path(parent) == parent:
            return OPAQUE  # other distributions share a namespace package, as megatron.bridge does
        # A module can put others in sys.modules, as transformers does for those that it renamed.
        return OPAQUE if name in self.summary(parent).registers else ABSENT

    def _is_inside_a_binary(self, module: str) -> bool:
        parent = module.rpartition(".")[0]
        return (self._path(module) or "").endswith(".so") or bool(parent and self._is_inside_a_binary(parent))

    def _path(self, module: str) -> str | None:
        """The module's file, or the folder of a namespace package."""
        if module not in self._paths:
            stem = module.replace(".", "/")
            found = next(filter(self.files.exists, (f"{stem}/__init__.py", f"{stem}.py")), None)
            if found is None and self._is_compiled(stem):
                found = f"{stem}.so"
            if found is None and self.files.exists(stem):
                found = stem
            self._paths[module] = found
        return self._paths[module]

    def _is_package(self, module: str) -> bool:
        return not (self._path(module) or "").endswith(f"{module.rpartition('.')[2]}.py")

    @cached_property
    def _names(self) -> list[str]:
        return self.files.names(self.package)

    def _is_compiled(self, stem: str) -> bool:
        """Whether there is a file such as STEM.abi3.so."""
        folder = stem.rpartition("/")[0]
        if folder not in self._binaries:
            names = self.files.files_in(folder) if folder else []
            self._binaries[folder] = [name for name in names if name.endswith((".so", ".pyd", ".pyc"))]
        return any(name.startswith(f"{stem}.") for name in self._binaries[folder])

    def summary(self, module: str) -> Summary:
        if module not in self._summaries:
            path = self._path(module)
            if path and path.endswith(".py"):
                self._summaries[module] = self.read_summary(path, module)
            elif path is None or path.endswith(".so"):
                self._summaries[module] = Summary({ANY: OPAQUE})
            else:  # a namespace package
                self._summaries[module] = Summary()
        return self._summaries[module]

    def _from_stars(self, module: str, name: str, seen: set[str]) -> Definition:
        """`__all__` is not honoured, which can only hide a fault, never invent one."""
        summary = self.summary(module)
        if (
            ANY in summary.definitions
            or name.startswith("__")
            or (summary.scans and self._is_exported(module, name))
        ):
            return OPAQUE
        for star in reversed(summary.stars):
            if star in seen:
                continue
            seen.add(star)
            if top(star) != self.package:
                return OPAQUE
            if name in self.summary(star).definitions or self._path(f"{star}.{name}"):
                return Definition("value", ("ref", f"{star}:{name}"))
            if (found := self._from_stars(star, name, seen)) is not ABSENT:
                return found
        return ABSENT

    def _is_exported(self, module: str, name: str) -> bool:
        """There are thousands of models' files, so the folders that the name suggests come first."""
        folders = self._model_folders(module)
        likely = [folder for folder in folders if folder == "auto" or name.lower().startswith(folder)]
        return any(name in self.exports(module, folder) for folder in (*likely, None))

    def exports(self, module: str, folder: str | None) -> frozenset[str]:
        """What the `__all__` lists name in one model's folder below a module, or with None in all."""
        if (module, folder) not in self._exports:
            folders = self._model_folders(module)
            paths = folders[folder] if folder else [path for each in folders.values() for path in each]
            self._exports[module, folder] = frozenset().union(*map(self.read_exports, paths))
        return self._exports[module, folder]

    def _model_folders(self, module: str) -> dict[str, list[str]]:
        if module not in self._folders:
            folders = self._folders[module] = {}
            for path in self._names:
                if (
                    path.startswith(module.replace(".", "/") + "/")
                    and "/models/" in path
                    and path.endswith(".py")
                ):
                    folders.setdefault(path.split("/")[-2].replace("_", ""), []).append(path)
        return self._folders[module]
