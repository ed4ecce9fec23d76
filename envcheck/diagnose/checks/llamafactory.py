"""The versions that LLaMA-Factory insists on as it starts."""

from collections.abc import Iterator

from envcheck.catalog.rules import Remedy
from envcheck.catalog.tables import table
from envcheck.diagnose.outcome import Fault
from envcheck.records.facts import Facts
from envcheck.versions import within


def enforced(facts: Facts) -> Iterator[Fault]:
    # A checkout's ranges move between releases, so only a published release is judged.
    if facts.packages["llamafactory"].origin not in (None, "index"):
        return
    ranges = table("llamafactory")["enforced"].get(facts.version("llamafactory"), {})
    for name, wanted in ranges.items():
        if within(facts.version(name), wanted) is False:
            yield Fault(
                values={"name": name, "found": facts.version(name), "spec": name + wanted},
                packages=frozenset({"llamafactory", name}),
                remedies=(Remedy(install=(name + wanted,)),),
            )
