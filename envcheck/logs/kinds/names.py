"""A module, name, attribute or argument that Python did not find."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping

from envcheck.catalog import index, names
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.outcome import Fault
from envcheck.interfaces.python.record import Definition, Signature
from envcheck.logs.failures import Error
from envcheck.logs.frames import package_at, package_named, packages_in
from envcheck.logs.kinds.releases import Advice, builds_on, by_date, history, pairs, party
from envcheck.records.facts import Facts

# The index leaves out the classes that transformers has for each model.
_OF_A_MODEL = re.compile(
    r"\w(?:Tokenizer(?:Fast)?|Processor|ForCausalLM|ForConditionalGeneration|Attention|Cache)$"
)
_FORWARDS = ("__getattr__", "_get_module", "import_module", "_gcd_import", "_find_and_load")


def missing_package(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    module = groups["module"]
    name, taker = package_named(module), _caller(error)
    values = {"module": module, "taker": party(taker, facts) if taker else "The run", "story": ""}
    remedy = Remedy(
        f"Install the package that provides {module}; if it is your own code, add it to PYTHONPATH."
    )
    if module in sys.stdlib_module_names or module in ("distutils", "imp", "cgi"):
        values["story"] = (
            "That is a module of the standard library, which this Python was built or shipped without."
        )
        remedy = Remedy(
            f"Make the environment from a Python that has {module}, such as `uv venv --python 3.11`."
        )
    elif module == "pkg_resources":
        remedy = Remedy(install=("setuptools<81",))
    elif name == "flash-attn" and module == "flash_attn":
        remedy = Remedy("pip install flash-attn --no-build-isolation")
    elif facts.version(name):
        values["story"] = (
            f"The environment lists {party(name, facts)}, so the run used another, or the package is damaged."
        )
        remedy = Remedy(f"Start the run with this environment's python, on every node; or reinstall {name}.")
    # A name is offered to an installer only if a known package vouches for it: anyone can register the rest.
    elif name in index.packages() or any(builds_on(each, name, facts) for each in index.packages()):
        remedy = Remedy(install=(name,))
    return Fault(values, frozenset({name}), module, (remedy,))


def missing_name(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    module, name, owner = groups.get("module", ""), groups.get("name", ""), groups.get("owner")
    taker = _caller(error)
    if owner:
        member = f"{owner}.{name}"
        place = next(_defined(member), None)
        giver = place[0] if place else _owner(owner)
        advice = _history(giver, place[1], member, facts, _exists) if place else Advice()
    else:
        giver = package_named(module)
        advice = _history(giver, module, name, facts, _exists)
    if not giver or not (giver in index.packages() or giver in facts.packages or taker):
        return None
    shown = name or module
    if not error.frames and not owner:
        taker = _user_of(f"{module}:{name}" if name else module, giver, facts)
    advice = _or_by_date(advice, taker, giver, error, facts)
    if owner and not advice.remedies:
        return None  # as likely a mistake in the caller as a matter of versions
    last = Remedy(
        f"Reinstall {giver}, and check that no file or folder of yours is named {module.partition('.')[0]}."
        if taker == giver or "._" in module or (advice.story and not advice.remedies)
        else f"Install the release of {giver} that {taker or 'your script'} was written for."
    )
    values = {
        "giver": party(giver, facts),
        "taker": party(taker, facts) if taker else "The run",
        "name": shown,
        "target": ".".join(filter(None, (owner or module, name))),
        "story": advice.story,
    }
    return Fault(values, frozenset(filter(None, (giver, taker))), shown, (*advice.remedies, last))


def refused_call(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    callee, keyword = groups["callee"], groups.get("keyword")
    places = list(_defined(callee))
    giver = places[0][0] if places else _owner(callee.partition(".")[0])
    taker = _caller(error, past=giver if keyword else None)  # a package passes keywords on
    if places and not error.frames:
        taker = _user_of(f"{places[0][1]}:{callee}", giver, facts)

    def takes(definition: Definition) -> bool:
        if definition.kind == "absent" or not definition.signature:
            return False
        signature = Signature(*definition.signature)
        return signature.more_keywords or keyword in (*signature.positional, *signature.keyword_only)

    advice = _history(giver, places[0][1], callee, facts, takes) if places and keyword else Advice()
    advice = _or_by_date(advice if advice.remedies else Advice(), taker, giver, error, facts)
    if not (advice.remedies or (giver and giver != taker) or (taker and "." in callee)):
        return None
    values = {
        "callee": callee,
        "owner": f" of {party(giver, facts)}" if giver else "",
        "taker": party(taker, facts) if taker else "The run",
        "misfit": f"does not take {keyword}" if keyword else "takes other arguments",
        "story": advice.story,
    }
    last = Remedy(
        f"Change the call, or install the release of {giver} that {taker or 'your script'} was written for."
        if giver
        else f"Give {callee} the arguments that this {taker} passes, or install an older {taker}."
    )
    word = keyword or callee.removesuffix(".__init__").rpartition(".")[2]
    return Fault(values, frozenset(filter(None, (giver, taker))), word, (*advice.remedies, last))


def _caller(error: Error, past: str | None = None) -> str | None:
    """The package that asked, past the frames that only pass a look-up on. None for the user's own code."""
    asking = [frame for frame in error.frames if frame.function not in _FORWARDS and frame.path[0] != "<"]
    packages = [package_at(frame.path) for frame in reversed(asking)]
    return next((name for name in packages if not past or name != past), packages[0] if packages else None)


def _or_by_date(advice: Advice, taker: str | None, giver: str, error: Error, facts: Facts) -> Advice:
    if advice.story:
        return advice
    involved = list(dict.fromkeys(filter(None, (giver, taker, *packages_in(error.frames)))))
    found = list(pairs(involved, facts))
    if taker and giver and taker != giver and not builds_on(giver, taker, facts):
        found.insert(0, (taker, giver))
    candidates = (by_date(*pair, facts) for pair in found if not giver or giver in pair)
    return next((each for each in candidates if each.remedies), advice)


def _exists(definition: Definition) -> bool:
    return definition.kind != "absent"


def _history(
    package: str, module: str, name: str, facts: Facts, test: Callable[[Definition], bool]
) -> Advice:
    """An opaque name may or may not exist, so it counts only if no release certainly has it."""
    parents = [module[:end] for end, letter in enumerate(f"{module}.") if letter == "."]
    every = names.versions(package)
    found: dict[str, Definition] = {}
    for version in every:
        source = names.source(package, version)
        if source and all(_exists(source.definition(parent, "")) for parent in parents):
            found[version] = source.definition(module, name)
    possible = [version for version, definition in found.items() if test(definition)]
    if certain := [version for version in possible if found[version].kind != "opaque"]:
        return history(package, every, certain, facts)
    advice = history(package, every, possible, facts)
    return advice if advice.remedies else Advice()


def _defined(name: str) -> Iterator[tuple[str, str]]:
    """The packages and modules that define a function, class or `Class.member` of this name."""
    for package in index.packages():
        for module, rows in (index.load("names", package) or {"definitions": {}})["definitions"].items():
            if any(row[1] in ("function", "class") or "." in name for row in rows.get(name, ())):
                yield package, module


def _owner(name: str) -> str:
    """The package that a class or function belongs to; empty if that is not known."""
    if place := next(_defined(name), None):
        return place[0]
    for package in ("trl", "peft", "transformers"):
        if name in index.load("names", package)["definitions"][package]:
            return package
    return "transformers" if _OF_A_MODEL.search(name) else ""


def _user_of(target: str, giver: str, facts: Facts) -> str | None:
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
