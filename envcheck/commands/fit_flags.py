"""A run as `fit`'s flags describe it, alone or on top of its files."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches

from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.options import schema
from envcheck.catalog.spelling import style
from envcheck.catalog.vocabulary import possible_releases
from envcheck.commands.arguments import StrPath
from envcheck.errors import InputError
from envcheck.launch.files import Files
from envcheck.launch.frameworks.registry import derive
from envcheck.launch.settings import with_defaults
from envcheck.launch.sharding import with_sharding
from envcheck.memory.reader import TYPICAL_COMPLETION, TYPICAL_PROMPT
from envcheck.records.facts import Facts, Package
from envcheck.records.run import Location, Run, Setting, Via

_FLAGS = Location("the command line")
_MOST_TOKENS = 2**24
_A_COUNT = re.compile(
    r"batch_size|num_generations|_accumulation_steps|_length$|_per_(gpu|node)$|nnodes|rollout\.n$"
)


def bare_frameworks() -> list[str]:
    """Those that `fit` can estimate with no launch files, since they have a memory model of their own."""
    return sorted(each.name for each in frameworks() if each.memory_model == each.name)


def with_flags(
    facts: Facts,
    model: StrPath | None,
    framework: str | None,
    options: Mapping[str, object],
    typical_prompt: int | None,
    typical_completion: int | None,
) -> Facts:
    run = facts.run
    if run is None:
        facts, run = _bare(facts, framework)
    if options or facts.run is None:
        run = _with_options(facts, run, options)
    settings = dict(run.settings)
    if model is not None:
        settings["model"] = Setting("--model", os.fspath(model), _FLAGS)
    for name, tokens in ((TYPICAL_PROMPT, typical_prompt), (TYPICAL_COMPLETION, typical_completion)):
        if tokens is not None:
            if not 0 < tokens <= _MOST_TOKENS:
                raise InputError(f"--{name.replace('_', '-')} takes 1 to {_MOST_TOKENS} tokens, not {tokens}")
            settings[name] = Setting(name, tokens, _FLAGS)
    return replace(facts, run=replace(run, settings=settings))


def _bare(facts: Facts, framework: str | None) -> tuple[Facts, Run]:
    """The framework's own GRPO script on every GPU: the installed release's, or else the newest."""
    known = bare_frameworks()
    framework = framework or next(filter(facts.has, known), "trl")
    if framework not in known:
        raise InputError(f"--framework takes {' or '.join(known)}, not {framework!r}")
    return _DEFAULT_RUNS[framework](facts, facts.machine.gpu_count or 1)


def _default_trl_run(facts: Facts, gpus: int) -> tuple[Facts, Run]:
    settings = {"processes": Setting("processes", gpus, _FLAGS)}
    run = Run("trl", "GRPOConfig", _FLAGS, settings, options_whole=True, own_options=frozenset())
    return _assuming_newest(facts, "trl", "transformers"), run


def _default_verl_run(facts: Facts, gpus: int) -> tuple[Facts, Run]:
    given = {
        "algorithm.adv_estimator": "grpo",
        "trainer.n_gpus_per_node": gpus,
        "actor_rollout_ref.rollout.name": "vllm",
    }
    options = {name: Setting(name, value, _FLAGS, via="override") for name, value in given.items()}
    run = Run("verl", "ppo_trainer", _FLAGS, options=options, options_whole=True, own_options=frozenset())
    return _assuming_newest(facts, "verl"), run


_DEFAULT_RUNS = {"trl": _default_trl_run, "verl": _default_verl_run}


def _assuming_newest(facts: Facts, *names: str) -> Facts:
    """Take the newest release of each package whose version is not known."""
    unknown = [name for name in names if not facts.version(name)]
    assumed = {name: Package(name, possible_releases(name, None)[-1]) for name in unknown}
    return replace(facts, packages={**facts.packages, **assumed})


def _with_options(facts: Facts, run: Run, options: Mapping[str, object]) -> Run:
    known = schema(replace(facts, run=run))
    for name in options:
        if known and known.has(name) is False and name not in run.options:
            near = get_close_matches(name, known.options, n=1)
            raise InputError(
                f"{run.framework or 'the trainer'} has no option {name!r}"
                + (f"; did you mean {near[0]}?" if near else "")
            )
    for name, value in options.items():
        default = known.options.get(name, {}).get("default") if known else None
        if isinstance(default, int | float) and isinstance(value, str):
            kind = "true or false" if isinstance(default, bool) else "a number"
            raise InputError(f"{name} takes {kind}, not {value!r}")
        if _A_COUNT.search(name) and isinstance(value, int | float) and (value < 1 or value % 1):
            raise InputError(f"{name} takes a whole number from 1, not {value}")
    via: Via = style(run) or "flag"
    given = {name: Setting(name, value, _FLAGS, via=via) for name, value in options.items()}
    run = replace(run, options={**run.options, **given})
    is_bare = run.settings.keys() <= {"processes"}
    if "deepspeed" in given or is_bare:
        run = with_sharding(run, None, Files([], live=facts.site is not None), launched=True)
    # A setting that follows from a flag is derived afresh, even if the script's own code set it.
    changed = {
        name
        for name, each in derive(replace(facts, run=run), run).items()
        if each and each.location == _FLAGS
    }
    kept = {name: setting for name, setting in run.settings.items() if name not in changed}
    return with_defaults(replace(run, settings=kept), facts)
