"""A call whose arguments the function does not take."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from envcheck.catalog import names
from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.wording import command
from envcheck.interfaces.python.record import Definition, Signature
from envcheck.logs.allowed import or_keep
from envcheck.logs.failures import Error
from envcheck.logs.frames import askers, caller, package_named, packages_in
from envcheck.logs.kinds.lookup import defined, name_history, or_by_date, owner_of, user_of
from envcheck.logs.kinds.releases import Advice, is_newer, party
from envcheck.records.facts import Facts

# The classes whose methods forks and frameworks override.
_BASES = {"transformers": "Trainer", "trl": "GRPOTrainer"}


def refused_call(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    callee, keyword = groups["callee"], groups.get("keyword")
    places = list(defined(callee))
    giver = places[0][0] if places else owner_of(callee.partition(".")[0])
    taker = caller(error.frames, past=giver if keyword else None)  # a package passes keywords on
    if places and not error.frames:
        taker = user_of(f"{places[0][1]}:{callee}", giver, facts)
    giver = giver or _suggested_by_path(error, facts)
    takes = partial(_takes, groups)
    advice = name_history(giver, places[0][1], callee, facts, takes) if places and keyword else Advice()
    advice = or_by_date(advice if advice.remedies else Advice(), taker, giver, error, facts)
    clear = advice.remedies or (giver and giver != taker) or (taker and "." in callee)
    if not clear and not (taker and taker != giver):
        return None
    values = {
        "callee": callee,
        "owner": f" of {party(giver, facts)}" if giver else "",
        "taker": party(taker, facts) if taker else "The run",
        "misfit": f"does not take {keyword}" if keyword else "takes other arguments",
        "story": advice.story,
    }
    if giver and taker:
        last = (
            f"Install the release of {giver} that {party(taker, facts)} was written for, or update {taker}."
        )
    elif giver:
        last = f"Change the call, or install the release of {giver} that your script was written for."
    else:
        last = (
            f"If {callee} is yours, give it the arguments that {party(taker or '', facts)} passes. "
            f"Otherwise install the release of its package that this {taker} was written for."
        )
    word = keyword or callee.removesuffix(".__init__").rpartition(".")[2]
    packages = frozenset(filter(None, (giver, taker)))
    return Fault(values, packages, word, (*advice.remedies, Remedy(last)), None if clear else "warning")


def stale_override(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    """A trainer calls one of its own methods as it declares it, and gets an older override."""
    callee = groups["callee"]
    method = callee.rpartition(".")[2].removeprefix("_unsloth_")
    asking = caller(error.frames)
    if error.frames and asking not in (*_BASES, "unsloth"):
        return None
    takes = partial(_takes, groups)
    for base, module, member in _declarations(method, asking):
        current = _definition(base, module, member, facts)
        if current and takes(current):
            break
    else:
        return None
    older = name_history(base, module, member, facts, lambda each: bool(each.signature) and not takes(each))
    owner = _overrider(callee, base, groups, error, facts)
    declared = _declaration(method, current)
    if owner:
        upgrade = f"upgrade {owner} to a release that follows {party(base, facts)}"
        held_back = [replace(each, text=f"or {upgrade}") for each in older.remedies[:1]]
        # Going back past what the owner was written for would only break something else.
        newer = Remedy(f"{command('install', [owner], facts)} --upgrade")
        remedies = (newer,) if is_newer(owner, base, facts) else (*held_back, newer)
    else:
        keep = or_keep(older.remedies[0], facts) if older.remedies else ""
        remedies = (Remedy(f"In your trainer, declare it as `{declared}`{keep}."),)
    values = {
        "override": f"{party(owner, facts)}'s {callee}" if owner else f"Your {callee}",
        "base": party(base, facts),
        "declared": declared,
        "whose": owner or "A copied or extended trainer",
    }
    return Fault(values, frozenset(filter(None, (base, owner))), method, remedies)


def _takes(call: Mapping[str, str], definition: Definition) -> bool:
    """Whether a function takes the keyword, or a method the number of arguments, that an error reports."""
    if definition.kind == "absent" or not definition.signature:
        return False
    signature = Signature(*definition.signature)
    if "keyword" in call:
        return signature.more_keywords or call["keyword"] in (*signature.positional, *signature.keyword_only)
    return signature.more_positional or int(call["given"]) <= len(signature.positional) + 1  # and self


def _declarations(method: str, asking: str | None) -> Iterator[tuple[str, str, str]]:
    for base in sorted(_BASES, key=lambda name: name != asking):
        member = f"{_BASES[base]}.{method}"
        yield from ((base, module, member) for package, module in defined(member) if package == base)


def _definition(package: str, module: str, name: str, facts: Facts) -> Definition | None:
    """In the installed release; in the newest if the index does not hold that one."""
    source = names.source(package, facts.version(package)) or names.source(
        package, names.versions(package)[-1]
    )
    return source.definition(module, name) if source else None


def _declaration(method: str, definition: Definition) -> str:
    signature = Signature(*definition.signature or ())
    parameters = (name if name in signature.required else f"{name}=None" for name in signature.positional)
    return f"def {method}({', '.join(['self', *parameters])})"


def _overrider(callee: str, base: str, call: Mapping[str, str], error: Error, facts: Facts) -> str | None:
    """The package that the override is in, or None if it is the user's."""
    if "unsloth" in callee.lower():
        return "unsloth"
    for package, module in defined(callee):
        source = names.source(package, facts.version(package))
        if package != base and source and not _takes(call, source.definition(module, callee)):
            return package
    trainers = {each.distribution for each in frameworks()} - {"trl"}
    return next((name for name in packages_in(error.frames) if name in trainers), None)


def _suggested_by_path(error: Error, facts: Facts) -> str:
    """The installed package that the caller's folder is named after, as verl's megatron/ is."""
    for frame in askers(error.frames)[:1]:
        own = caller([frame])
        for folder in reversed(frame.path.split("/")[-3:-1]):
            name = package_named(folder.removesuffix("_rollout"))
            if name != own and name in facts.packages:
                return name
    return ""
