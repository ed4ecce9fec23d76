"""The rank of the LoRA adapters against the max_lora_rank that vLLM is started with."""

from collections.abc import Iterator

from envcheck.catalog.features import has
from envcheck.diagnose.checks.run import unsloth
from envcheck.diagnose.checks.run.placement import engine_number, engine_option
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, listed, run_check
from envcheck.records.facts import Facts
from envcheck.records.run import Engine, Location

_LIMIT = "max_lora_rank"
_UNSLOTH_DEFAULT, _SWIFT_DEFAULT = 64, 16


@run_check
def above_limit(view: RunView) -> Iterator[Fault]:
    server = view.run.engine
    if engine := unsloth.started(view):
        name, limit = _LIMIT, engine_number(view, engine, _LIMIT, _UNSLOTH_DEFAULT)
    elif server and server.command == "swift rollout" and engine_option(view, server, "enable_lora"):
        engine, name, limit = (
            server,
            f"--vllm_{_LIMIT}",
            engine_number(view, server, _LIMIT, _SWIFT_DEFAULT),
        )
    else:
        return
    if not view.get("lora") or (rank := view.count("lora_rank")) <= limit:
        return
    ranks = lora_ranks(view.facts)
    if limit not in ranks and engine is not server and view.has("unsloth-zoo.rounds_lora_rank"):
        limit = _round_up(limit, ranks)
    if rank > limit:
        best = _round_up(rank, ranks)
        fix = f"Set {name} to {best}, or lower the adapters' rank to {limit}."
        fix = (
            fix if best >= rank else f"Set {name} and the adapters' rank to {best}, the most that vLLM takes."
        )
        yield view.fault(_where(engine), rank=rank, limit=limit, fix=fix)


@run_check
def invalid_limit(view: RunView) -> Iterator[Fault]:
    by_unsloth = view.run.unsloth_engine
    engine = by_unsloth or view.run.engine
    if engine is None or _LIMIT not in engine.options:
        return
    limit, ranks = engine_number(view, engine, _LIMIT), lora_ranks(view.facts)
    if limit in ranks:
        return
    if by_unsloth:
        refused = unsloth.started(view) and (
            limit > ranks[-1] or not view.has("unsloth-zoo.rounds_lora_rank")
        )
    else:
        refused = engine_option(view, engine, "enable_lora")
    if refused:
        yield view.fault(_where(engine), limit=limit, valid=listed(ranks), best=_round_up(limit, ranks))


def lora_ranks(facts: Facts) -> list[int]:
    """The values that vLLM takes for max_lora_rank. An unknown version is given the benefit of the doubt."""
    ranks = [8, 16, 32, 64, 128, 256]
    if has(facts, "vllm.lora_ranks_to_512") is not False:
        ranks += [320, 512]
    if has(facts, "vllm.lora_rank_1") is not False:
        ranks.insert(0, 1)
    return ranks


def _round_up(rank: int, ranks: list[int]) -> int:
    return next((each for each in ranks if each >= rank), ranks[-1])


def _where(engine: Engine) -> Location | None:
    return engine.options[_LIMIT].location if _LIMIT in engine.options else engine.location
