"""Where the index has a name that an error gives, and in which releases."""

import re
from collections.abc import Callable, Iterator

from envcheck.catalog import index, names
from envcheck.interfaces.python.record import Definition
from envcheck.logs.failures import Error
from envcheck.logs.frames import askers, packages_in
from envcheck.logs.kinds.releases import Advice, builds_on, by_date, history, pairs
from envcheck.records.facts import Facts

# The index leaves out the classes that transformers has for each model.
_OF_A_MODEL = re.compile(
    r"\w(?:Tokenizer(?:Fast)?|Processor|ForCausalLM|ForConditionalGeneration|Attention|Cache)$"
)


def or_by_date(advice: Advice, taker: str | None, giver: str, error: Error, facts: Facts) -> Advice:
    if advice.story:
        return advice
    asking = packages_in(reversed(askers(error.frames)))
    involved = list(dict.fromkeys(filter(None, (giver, taker, *asking))))
    found = list(pairs(involved, facts))
    if taker and giver and taker != giver and not builds_on(giver, taker, facts):
        found.insert(0, (taker, giver))
    if taker and taker != giver and taker in facts.packages and facts.packages[taker].origin == "editable":
        found = [pair for pair in found if taker in pair]  # who called a checkout says nothing of its age
    candidates = (by_date(*pair, facts) for pair in found if not giver or giver in pair)
    return next((each for each in candidates if each.remedies), advice)


def exists(definition: Definition) -> bool:
    return definition.kind != "absent"


def name_history(
    package: str, module: str, name: str, facts: Facts, test: Callable[[Definition], bool]
) -> Advice:
    """An opaque name may or may not exist, so it counts only if no release certainly has it."""
    parents = [module[:end] for end, letter in enumerate(f"{module}.") if letter == "."]
    every = names.versions(package)
    found: dict[str, Definition] = {}
    for version in every:
        source = names.source(package, version)
        owner = name.rpartition(".")[0]
        if source and owner and source.definition(module, owner).kind != "class":
            continue
        if source and all(exists(source.definition(parent, "")) for parent in parents):
            found[version] = source.definition(module, name)
    possible = [version for version, definition in found.items() if test(definition)]
    if certain := [version for version in possible if found[version].kind != "opaque"]:
        return history(package, every, certain, facts)
    advice = history(package, every, possible, facts)
    return advice if advice.remedies else Advice()


def defined(name: str) -> Iterator[tuple[str, str]]:
    """The packages and modules that define a function, class or `Class.member` of this name."""
    for package in index.packages():
        for module, rows in (index.load("names", package) or {"definitions": {}})["definitions"].items():
            if any(row[1] in ("function", "class") or "." in name for row in rows.get(name, ())):
                yield package, module


def owner_of(name: str) -> str:
    """The package that a class or function belongs to; empty if that is not known."""
    if place := next(defined(name), None):
        return place[0]
    for package in ("trl", "peft", "transformers"):
        if name in index.load("names", package)["definitions"][package]:
            return package
    return "transformers" if _OF_A_MODEL.search(name) else ""


def user_of(target: str, giver: str, facts: Facts) -> str | None:
    """With no frames to tell, the installed package whose code the index shows to take this."""
    wanted = re.compile(rf"{re.escape(target)}\b")
    for package in facts.packages:
        source = names.source(package, facts.version(package)) if package != giver else None
        bodies = index.load("names", package)["steps"].items() if source else ()
        for module, rows in bodies:
            for body, steps in rows.items():
                maybe = any(wanted.match(step[2]) for step in steps)
                if maybe and source and any(wanted.match(step.target) for step in source.steps(module, body)):
                    return package
    return None
