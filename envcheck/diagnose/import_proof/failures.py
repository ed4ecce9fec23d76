"""Walk a run, drop the failures that would be false alarms, and mark those that are in doubt."""

import re

from envcheck.catalog.declared import declared
from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.providers import distribution
from envcheck.diagnose.import_proof import history
from envcheck.diagnose.import_proof.frameworks import openrlhf, verl
from envcheck.diagnose.import_proof.guards import Truth
from envcheck.diagnose.import_proof.stack import PythonStack
from envcheck.diagnose.import_proof.starts import TORCH_ENABLED, starts
from envcheck.diagnose.import_proof.walk import FailedStep, Walk
from envcheck.interfaces.python.record import top
from envcheck.interfaces.python.scope import FRAMEWORKS, SCRIPTS
from envcheck.records.run import Run
from envcheck.versions import canonical

# Names that another package dropped and that TRL or Unsloth puts back as it is imported, with the feature.
_RESTORED_BY_TRL = {
    "HybridCache": "trl.restores_hybrid_cache",
    "ParallelismConfig": "trl.restores_parallelism_config",
}
_RESTORED_BY_UNSLOTH = {"vllm.sampling_params.GuidedDecodingParams": "unsloth.restores_guided_decoding"}
_TRL_OR_UNSLOTH = re.compile(r"^[ \t]*(?:from|import) (trl|unsloth)\b", re.MULTILINE)
# Old names that transformers' `_LazyModule.__getattr__` and an import hook serve from their successors.
_ALIAS = re.compile(
    r"transformers\.(?!(Auto|PreTrained)Tokenizer$)"
    r".*(Tokenizer(Fast)?|ImageProcessorFast|\.image_processing_\w+_fast)"
)


def find_failures(stack: PythonStack) -> tuple[list[FailedStep], list[str], bool]:
    """The failures, the distributions that could not be read, and whether transformers goes without torch."""
    walk = Walk(stack)
    every = [failure for start in starts(stack, walk.resolver) for failure in walk.follow(start)]
    failures = [_with_doubt(failure, stack) for failure in every if _matters(failure, stack)]
    disabled = bool(stack.installed("torch")) and walk.guards.holds(TORCH_ENABLED) is Truth.NO
    return failures, list(map(distribution, sorted({*walk.unread, *stack.unreleased}))), disabled


def _matters(failure: FailedStep, stack: PythonStack) -> bool:
    # The dependent takes the step, and the dependency lacks what the step needs.
    dependent, dependency = top(failure.body.module), failure.found.package
    if dependent == dependency:
        return False  # a release is taken to agree with itself
    if _ALIAS.fullmatch(str(failure.found)) and stack.has("transformers.aliases_old_names") is not False:
        return False
    if dependent == "trl" and _is_restored_by_unsloth(failure, stack):
        return False
    if failure.kind == "package":
        return failure.certainty is Truth.YES and not _was_left_out(dependency, dependent, stack)
    for_one_model = dependent in FRAMEWORKS and failure.found.module.startswith("transformers.models.")
    if failure.certainty is Truth.YES or not (failure.body.name or for_one_model):
        return True
    # What is left is in a function, or a module for one kind of model, that only some runs reach.
    if failure.kind == "name" and failure.step.action != "import":
        # Such code tests for an attribute in too many ways, so only a script's bare call counts.
        is_bare_call = failure.step.action == "call" and failure.step.guard is True
        return dependent == SCRIPTS and is_bare_call and "." not in failure.found.name
    if SCRIPTS in (dependent, dependency):
        return True
    if dependent not in FRAMEWORKS and dependency not in FRAMEWORKS:
        return False
    if dependency in FRAMEWORKS and failure.kind == "call":
        return True  # an override that has fallen behind its base
    # Optional code may need a newer release than the rest does, so only a name that was removed is reported.
    return not history.of_dependency(failure, distribution(dependency), stack.version(dependency), ">=")


def _was_left_out(package: str, dependent: str, stack: PythonStack) -> bool:
    """Whether a listing lacks a declared dependency, which more likely means that the listing is partial."""
    if stack.is_read_live(dependent):
        return False
    needed = (each.name for listed in stack.facts.packages.values() for each in declared(listed, stack.facts))
    return distribution(package) in map(canonical, needed)


def _with_doubt(failure: FailedStep, stack: PythonStack) -> FailedStep:
    """The failure, made uncertain and given the reason, if something may keep it from happening."""
    involved = {top(failure.body.module), failure.found.package}
    if _is_patched(stack) and not _is_beyond_patches(failure):
        doubt = "Unsloth, ms-swift and LLaMA-Factory patch some such faults as they load."
    elif _is_restored(failure, stack):
        doubt = "TRL puts the name back as it loads, so this fails only where trl is not imported first."
    elif unreleased := sorted(involved & stack.unreleased):
        doubt = f"This {distribution(unreleased[0])} is no release, so it was judged by those around it."
    else:
        return failure
    return failure._replace(certainty=Truth.SOME_RUNS, doubt=doubt)


def _is_restored(failure: FailedStep, stack: PythonStack) -> bool:
    feature = _RESTORED_BY_TRL.get(failure.found.name) if failure.found.package == "transformers" else None
    if feature is None or failure.start in (verl.TRAINER.label, openrlhf.TRAINER.label):
        return False  # these trainers do not import TRL
    return stack.version("trl") is not None and stack.has(feature) is not False


def _is_restored_by_unsloth(failure: FailedStep, stack: PythonStack) -> bool:
    """Only a script that imports Unsloth before TRL gets the name in time."""
    feature = _RESTORED_BY_UNSLOTH.get(str(failure.found))
    if feature is None or stack.facts.run is None:
        return False
    first = _TRL_OR_UNSLOTH.search("\n".join(stack.facts.run.scripts.values()))
    return bool(first and first[1] == "unsloth" and stack.has(feature))


def _is_beyond_patches(failure: FailedStep) -> bool:
    """ms-swift patches for TRL's sake and not for its own. Unsloth takes its patches from unsloth-zoo."""
    dependent = top(failure.body.module)
    return dependent == "swift" or (dependent, failure.found.package) == ("unsloth", "unsloth_zoo")


def _is_patched(stack: PythonStack) -> bool:
    run = stack.facts.run or Run()
    if (unsloth := run.get("unsloth")) and unsloth.value:
        return True
    patchers = [each.distribution for each in frameworks() if each.patches_imports]
    return run.framework not in FRAMEWORKS and any(map(stack.facts.has, patchers))
