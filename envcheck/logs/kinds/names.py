"""A module, name or attribute that Python did not find."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace

from envcheck.catalog import index
from envcheck.catalog.frameworks import frameworks, leading_packages
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.outcome import Fault
from envcheck.logs.allowed import or_keep
from envcheck.logs.failures import Error
from envcheck.logs.frames import askers, caller, is_own, own_frame, package_named, packages_in, place
from envcheck.logs.kinds.lookup import defined, exists, name_history, or_by_date, owner_of, user_of
from envcheck.logs.kinds.releases import Advice, builds_on, party
from envcheck.records.facts import Facts

# A fork names its classes after their bases: Qwen2VLGRPOTrainer, XGRPOConfig.
_BASE = re.compile(r"(?:GRPO|DPO|PPO|RLOO|SFT)(?:Trainer|Config)$")
_EXTEND_TRAINERS = {each.distribution for each in frameworks()} - {"trl"}


def missing_package(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    module = groups["module"]
    name, taker = package_named(module), caller(error.frames)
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
    taker = caller(error.frames)
    if owner:
        members = (f"{each}.{name}" for each in _lineage(owner, error))
        found = next(((*where, member) for member in members for where in defined(member)), None)
        giver = found[0] if found else owner_of(owner)
        advice = name_history(*found, facts, exists) if found else Advice()
    else:
        giver = package_named(module)
        advice = name_history(giver, module, name, facts, exists)
    if not giver or not (giver in index.packages() or giver in facts.packages or taker):
        return None
    shown = name or module
    if not error.frames and not owner:
        taker = user_of(f"{module}:{name}" if name else module, giver, facts)
    advice = or_by_date(advice, taker, giver, error, facts)
    if owner and not advice.remedies:
        return None  # as likely a mistake in the caller as a matter of versions
    remedies = advice.remedies
    if remedies and (yours := next(filter(is_own, askers(error.frames)[:1]), None)):
        remedies = tuple(replace(each, text=f"or do without {shown} at {place(yours)}") for each in remedies)
        if owner and "<" in remedies[0].install[0]:  # an attribute that went is no reason to go back
            remedies = (Remedy(f"Do without {shown} at {place(yours)}{or_keep(remedies[0], facts)}."),)
    last = Remedy(
        f"Reinstall {giver}, and check that no file or folder of yours is named {module.partition('.')[0]}."
        if taker == giver or "._" in module or (advice.story and not advice.remedies)
        else f"Install the release of {giver} that {taker or 'your script'} was written for."
    )
    values = {
        "giver": party(giver, facts),
        "taker": party(taker, facts) if taker else _yours(error),
        "name": f"{owner}.{name}" if owner else shown,
        "target": ".".join(filter(None, (owner or module, name))),
        "story": advice.story,
    }
    return Fault(values, frozenset(filter(None, (giver, taker))), shown, (*remedies, last))


def shadowed_package(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault:
    top = groups["top"]
    name = package_named(top.partition(".")[0])
    taker = caller(error.frames)
    others = [each for each in leading_packages() if facts.has(each) and each != name]
    asking = party(taker, facts) if taker else "The run"
    fix = f"Rename any {top.rpartition('.')[2]}.py of yours, in the script's folder or on PYTHONPATH."
    if not facts.version(name) and name in index.packages():
        stubs = f", or update the one of {' and '.join(others)} that stands in for it" if others else ""
        fix += f" If there is none, install {name}{stubs}."
    values = {"taker": asking, "module": groups["module"], "top": top}
    return Fault(values, frozenset({name}), groups["module"], (Remedy(fix),))


def unset_attribute(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    """A base class reads an attribute that the user's subclass never set."""
    owner, base = groups["owner"], caller(error.frames)
    if base not in ("trl", "transformers") or owner.startswith("Unsloth"):
        return None
    asking = askers(error.frames)
    is_copy = any(is_own(frame) and "trainer" in frame.path.rpartition("/")[2] for frame in error.frames)
    is_theirs = owner_of(owner) or f"/{owner.removesuffix('Trainer').lower()}_trainer" in asking[0].path
    if not is_copy and (is_theirs or set(packages_in(error.frames)) & _EXTEND_TRAINERS):
        return None
    values = {**groups, "base": party(base, facts), "package": base, "place": place(asking[0])}
    return Fault(values, frozenset({base}), groups["name"])


def own_mistake(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    if not error.frames or not is_own(error.frames[-1]):
        return None
    return Fault({**groups, "place": place(error.frames[-1])})


def _lineage(owner: str, error: Error) -> list[str]:
    """A class, and those that it probably extends if it is the user's own."""
    if not any(map(is_own, askers(error.frames)[:1])):
        return [owner]
    base = _BASE.findall(owner)
    if owner.endswith("Trainer"):
        return [owner, *base, "Trainer"]
    return [owner, *base, "TrainingArguments"] if base else [owner]


def _yours(error: Error) -> str:
    frame = own_frame(error.frames)
    return f"Your {place(frame)}" if frame else "The run"
