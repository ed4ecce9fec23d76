"""What a repository's entry points are sure to import, through its own modules."""

import ast
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from envcheck.python_syntax import parse_python
from envcheck.records.repository import OwnCode
from envcheck.records.run import Location
from envcheck.requirements.source_tree import SourceTree

MAX_MODULES = 300

# Gone from the Python that envcheck may run on, or newer than it.
_OTHER_STANDARD = {"distutils", "imp", "cgi", "imghdr", "audioop", "pipes", "tomllib", "__main__"}


def follow_imports(tree: SourceTree, entries: Sequence[Path]) -> OwnCode:
    sources: dict[str, str] = {}
    imports: dict[str, Location] = {}
    roots = [*dict.fromkeys(one.parent for one in entries), *tree.import_roots]
    # A launch script may put any folder above the entry point on PYTHONPATH.
    roots += (above for one in entries for above in one.parents if above.is_relative_to(tree.root))
    files = list(entries)
    for file in files:  # the loop also visits what is added here
        text = tree.text(file)
        try:
            module = parse_python(text)
        except SyntaxError:
            continue
        sources[str(file)] = text
        for statement in _sure_imports(module.body, is_entry=file in entries):
            for name, level in _modules(statement):
                above = (
                    file.absolute().parents[min(level, len(file.absolute().parents)) - 1] if level else None
                )
                found = tree.module(name, [_like(above, file)] if above else roots)
                files += (one for one in found if one not in files and len(files) < MAX_MODULES)
                top = name.partition(".")[0]
                if not (level or found or top in sys.stdlib_module_names or top in _OTHER_STANDARD):
                    imports.setdefault(top, Location(str(file), statement.lineno))
    # It may reach a module of its own by a change to sys.path, which only running would show.
    maybe_own = frozenset(tree.names & imports.keys())
    return OwnCode(tuple(entries), sources, imports, maybe_own)


def _like(folder: Path, file: Path) -> Path:
    """Relative if `file` is, so that no module is known under two paths."""
    is_inside = not file.is_absolute() and folder.is_relative_to(Path.cwd())
    return folder.relative_to(Path.cwd()) if is_inside else folder


def _sure_imports(body: Sequence[ast.stmt], *, is_entry: bool) -> Iterator[ast.Import | ast.ImportFrom]:
    """Not those under a condition or a `try`. An entry point's own main function counts as run."""
    for statement in body:
        match statement:
            case ast.Import() | ast.ImportFrom():
                yield statement
            case ast.With() | ast.ClassDef():
                yield from _sure_imports(statement.body, is_entry=False)
            case ast.If(test) if is_entry and ast.unparse(test) == "__name__ == '__main__'":
                yield from _sure_imports(statement.body, is_entry=False)
            case ast.FunctionDef(name) if is_entry and name.startswith(("main", "train")):
                yield from _sure_imports(statement.body, is_entry=False)


def _modules(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, int]]:
    """Each that it may import, with the number of its leading dots. A name after `import` may be a module."""
    if isinstance(statement, ast.Import):
        yield from ((alias.name, 0) for alias in statement.names)
    else:
        names = (".".join(filter(None, [statement.module, alias.name])) for alias in statement.names)
        yield from ((name, statement.level) for name in names)
