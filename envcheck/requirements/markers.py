"""Environment markers, before the target machine is known."""

from envcheck.catalog.declared import binding
from envcheck.records.facts import Facts, Machine

# Markers have no literal for either.
TRUE, FALSE = 'os_name != ""', 'os_name == ""'


def all_of(*markers: str | None) -> str | None:
    given = list(dict.fromkeys(filter(None, markers)))
    return given[0] if len(given) == 1 else " and ".join(f"({marker})" for marker in given) or None


def any_of(*markers: str) -> str | None:
    return " or ".join(f"({marker})" for marker in dict.fromkeys(markers)) or None


def holds_on_linux(marker: str | None) -> bool:
    """Whatever the Python and the architecture."""
    return marker is None or bool(binding([f"x; {marker}"], Facts()))


def is_usual(marker: str | None) -> bool:
    """Whether it holds on x86-64 Linux with some current Python."""
    machines = (Facts(python=f"3.{minor}", machine=Machine(arch="x86_64")) for minor in (12, 11, 10, 13))
    return marker is None or any(binding([f"x; {marker}"], one) for one in machines)
