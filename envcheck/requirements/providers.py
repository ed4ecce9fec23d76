"""Which of the modules that a repository imports no package of a stack provides."""

from collections.abc import Collection

from envcheck.catalog import index
from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.tables import table
from envcheck.records.repository import OwnCode
from envcheck.versions import canonical


def distribution_of(module: str) -> str | None:
    """Only where it is known. Anyone may own another module's name on PyPI."""
    known = {each.import_name: each.distribution for each in frameworks()}
    known |= table("repositories")["distributions"]
    return known.get(module) or (canonical(module) if canonical(module) in index.packages() else None)


def unprovided(code: OwnCode, packages: Collection[str]) -> list[str]:
    """A module of no known distribution counts as provided by any package whose name holds its own."""

    def is_provided(module: str) -> bool:
        if any(name in packages for name in table("repositories")["also_in"].get(module, ())):
            return True
        if known := distribution_of(module):
            return known in packages
        letters = canonical(module).replace("-", "")
        return module in code.maybe_own or any(letters in name.replace("-", "") for name in packages)

    return [module for module in code.imports if not is_provided(module)]
