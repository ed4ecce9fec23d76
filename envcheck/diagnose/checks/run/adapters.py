"""The rank of the LoRA adapters against the max_lora_rank that vLLM is started with."""

from collections.abc import Iterator

from envcheck.diagnose.checks.run import fast_inference
from envcheck.diagnose.checks.run.placement import engine_number, engine_option
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, listed, run_check
from envcheck.records.run import Engine, Location
from envcheck.versions import within

_LIMIT = "max_lora_rank"
_RANKS = {"<0.8": (8, 16, 32, 64, 128, 256), "<0.11.1": (8, 16, 32, 64, 128, 256, 320, 512)}
_LATEST_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
_UNSLOTH_DEFAULT, _SWIFT_DEFAULT = 64, 16


@run_check
def above_limit(settings: RunView) -> Iterator[Fault]:
    server = settings.run.engine
    if engine := fast_inference.started(settings):
        name, limit = _LIMIT, engine_number(settings, engine, _LIMIT, _UNSLOTH_DEFAULT)
    elif server and server.command == "swift rollout" and engine_option(settings, server, "enable_lora"):
        engine, name, limit = (
            server,
            f"--vllm_{_LIMIT}",
            engine_number(settings, server, _LIMIT, _SWIFT_DEFAULT),
        )
    else:
        return
    if not settings.get("lora") or (rank := settings.count("lora_rank")) <= limit:
        return
    ranks = _ranks(settings)
    if limit not in ranks and engine is not server and _unsloth_rounds(settings):
        limit = _round_up(limit, ranks)
    if rank > limit:
        best = _round_up(rank, ranks)
        fix = f"Set {name} to {best}, or lower the adapters' rank to {limit}."
        fix = (
            fix if best >= rank else f"Set {name} and the adapters' rank to {best}, the most that vLLM takes."
        )
        yield settings.fault(_where(engine), rank=rank, limit=limit, fix=fix)


@run_check
def invalid_limit(settings: RunView) -> Iterator[Fault]:
    unsloth = settings.run.unsloth_engine
    engine = unsloth or settings.run.engine
    if engine is None or _LIMIT not in engine.options:
        return
    limit, ranks = engine_number(settings, engine, _LIMIT), _ranks(settings)
    if limit in ranks:
        return
    if unsloth:
        refused = fast_inference.started(settings) and (limit > ranks[-1] or not _unsloth_rounds(settings))
    else:
        refused = engine_option(settings, engine, "enable_lora")
    if refused:
        yield settings.fault(_where(engine), limit=limit, valid=listed(ranks), best=_round_up(limit, ranks))


def _ranks(settings: RunView) -> tuple[int, ...]:
    version = settings.facts.version("vllm")
    return next((ranks for bounds, ranks in _RANKS.items() if within(version, bounds)), _LATEST_RANKS)


def _round_up(rank: int, ranks: tuple[int, ...]) -> int:
    return next((each for each in ranks if each >= rank), ranks[-1])


def _unsloth_rounds(settings: RunView) -> bool:
    """unsloth_zoo's determine_max_lora_rank."""
    if (rounds := within(settings.facts.version("unsloth-zoo"), ">=2025.11.1")) is None:
        raise Unsettled("unsloth-zoo")
    return rounds


def _where(engine: Engine) -> Location | None:
    return engine.options[_LIMIT].location if _LIMIT in engine.options else engine.location
