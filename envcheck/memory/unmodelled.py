"""Settings that move memory in ways that the formulas do not follow."""

from collections.abc import Iterator

from envcheck.catalog.tables import table
from envcheck.records.run import Run


def unmodelled(run: Run, effect: str) -> Iterator[str]:
    """The options that the run sets, of those that may take more memory ("adds") or less ("saves")."""
    for name, usual in table("memory")["unmodelled"][effect].items():
        setting = run.options.get(name)
        if setting and (not setting.known or setting.value not in (None, *usual)):
            yield name
