"""The failures that a walk meets, less those that are not worth telling."""

import re

from envcheck.catalog.declared import declared
from envcheck.catalog.frameworks import frameworks
from envcheck.diagnose.import_proof import history
from envcheck.diagnose.import_proof.guards import Truth
from envcheck.diagnose.import_proof.stack import Packages, distribution
from envcheck.diagnose.import_proof.starts import OPENRLHF, TORCH_ENABLED, VERL, starts
from envcheck.diagnose.import_proof.walk import FailedStep, Walk
from envcheck.interfaces.python.record import top
from envcheck.interfaces.python.scope import FRAMEWORKS, SCRIPTS
from envcheck.records.run import Run
from envcheck.versions import canonical, within

# Tools that mend TRL and transformers as they load, in ways that no source shows.

# Names of transformers' that trl/_compat.py puts back as TRL is imported, with the releases that do.
_RESTORED_BY_TRL = {"HybridCache": ">=0.27,<1.20", "ParallelismConfig": ">=1.0,<1.16"}
# Names that unsloth/import_fixes.py puts back as Unsloth is imported, with the releases that do.
_RESTORED_BY_UNSLOTH = {"vllm.sampling_params.GuidedDecodingParams": ">=2025.11.6"}
_TRL_OR_UNSLOTH = re.compile(r"^[ \t]*(?:from|import) (trl|unsloth)\b", re.MULTILINE)
# From 5, transformers' `_LazyModule.__getattr__` and an import hook make these up from their successors.
_ALIAS = re.compile(r"transformers\..*(Tokenizer(Fast)?|ImageProcessorFast|\.image_processing_\w+_fast)")


def find_failures(stack: Packages) -> tuple[list[FailedStep], list[str], bool]:
    """The failures, the distributions that could not be read, and whether transformers goes without torch."""
    walk = Walk(stack)
    every = [failure for start in starts(stack, walk.resolver) for failure in walk.follow(start)]
    failures = [_doubted(failure, stack) for failure in every if _matters(failure, stack)]
    disabled = bool(stack.installed("torch")) and walk.guards.holds(TORCH_ENABLED) is Truth.NO
    return failures, list(map(distribution, sorted({*walk.unread, *stack.unreleased}))), disabled


def _matters(failure: FailedStep, stack: Packages) -> bool:
    taker, giver = top(failure.body.module), failure.found.package
    if taker == giver:
        return False  # a release is taken to agree with itself
    if _ALIAS.fullmatch(str(failure.found)) and within(stack.version("transformers"), "<5") is not True:
        return False
    if taker == "trl" and _is_restored_by_unsloth(failure, stack):
        return False
    if failure.kind == "package":
        return failure.certainty is Truth.YES and not _was_cut(giver, taker, stack)
    for_one_model = taker in FRAMEWORKS and failure.found.module.startswith("transformers.models.")
    if failure.certainty is Truth.YES or not (failure.body.name or for_one_model):
        return True
    # What is left is in a function, or a module for one kind of model, that only some runs reach.
    if failure.kind == "name" and failure.step.action != "import":
        return False  # such code tests for an attribute in too many ways
    if SCRIPTS in (taker, giver):
        return True
    if taker not in FRAMEWORKS and giver not in FRAMEWORKS:
        return False
    if giver in FRAMEWORKS and failure.kind == "call":
        return True  # an override that has fallen behind its base
    # An option may well need a newer release than the rest does. Only what was taken away is news.
    return not history.of_giver(failure, distribution(giver), stack.version(giver), ">=")


def _was_cut(package: str, taker: str, stack: Packages) -> bool:
    """A dependency that a listing lacks, though it is declared, was more likely cut than uninstalled."""
    if stack.is_read_live(taker):
        return False
    needed = (each.name for listed in stack.facts.packages.values() for each in declared(listed, stack.facts))
    return distribution(package) in map(canonical, needed)


def _doubted(failure: FailedStep, stack: Packages) -> FailedStep:
    parties = {top(failure.body.module), failure.found.package}
    if _is_patched(stack):
        doubt = "Unsloth, ms-swift and LLaMA-Factory patch some such faults as they load."
    elif _is_restored(failure, stack):
        doubt = "TRL puts the name back as it loads, so this fails only where trl is not imported first."
    elif unreleased := sorted(parties & stack.unreleased):
        doubt = f"This {distribution(unreleased[0])} is no release, so it was judged by those around it."
    else:
        return failure
    return failure._replace(certainty=Truth.SOME_RUNS, doubt=doubt)


def _is_restored(failure: FailedStep, stack: Packages) -> bool:
    bounds = _RESTORED_BY_TRL.get(failure.found.name) if failure.found.package == "transformers" else None
    if bounds is None or failure.start in (VERL, OPENRLHF):
        return False
    return stack.version("trl") is not None and within(stack.version("trl"), bounds) is not False


def _is_restored_by_unsloth(failure: FailedStep, stack: Packages) -> bool:
    """Only a script that imports Unsloth before TRL gets the name in time."""
    bounds = _RESTORED_BY_UNSLOTH.get(str(failure.found))
    if bounds is None or stack.facts.run is None:
        return False
    first = _TRL_OR_UNSLOTH.search("\n".join(stack.facts.run.scripts.values()))
    return bool(first and first[1] == "unsloth" and within(stack.version("unsloth"), bounds))


def _is_patched(stack: Packages) -> bool:
    run = stack.facts.run or Run()
    if (unsloth := run.get("unsloth")) and unsloth.value:
        return True
    patchers = [each.distribution for each in frameworks() if each.patches_imports]
    return run.framework not in FRAMEWORKS and any(map(stack.facts.has, patchers))
