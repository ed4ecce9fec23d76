"""The vLLM engine that Unsloth starts for from_pretrained(fast_inference=True)."""

from collections.abc import Iterator

from envcheck.diagnose.checks.run.placement import engine_option
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, run_check
from envcheck.records.run import Engine
from envcheck.versions import within

# The model types that FastLanguageModel loads itself. It hands any other to FastModel.
_OWN_TYPES = ("llama", "mistral", "gemma", "gemma2", "qwen2", "qwen3")
# So it does with these keywords, each with the release from which FastModel refuses it beside vLLM.
_HANDED_ON = {"full_finetuning": ">=2025.12.10", "load_in_8bit": ">=2026.10.8"}


def started(settings: RunView) -> Engine | None:
    """Before 2025.9.6, FastModel starts no engine."""
    engine = settings.run.unsloth_engine
    if engine is None:
        return None
    settings.certain &= engine.options["fast_inference"].certain
    if within(settings.facts.version("unsloth"), ">=2025.9.6"):
        return engine
    return engine if _loads_itself(settings, engine) else None


def _loads_itself(settings: RunView, engine: Engine) -> bool:
    if engine.command != "FastLanguageModel" or any(
        engine_option(settings, engine, name) for name in _HANDED_ON
    ):
        return False
    if (kind := settings.model().type) is None:
        raise Unsettled("model.type")
    return kind in _OWN_TYPES


@run_check
def refused(settings: RunView) -> Iterator[Fault]:
    engine = settings.run.unsloth_engine
    for name, bounds in (*_HANDED_ON.items(), ("trust_remote_code", ">=2025.2.4")):
        if (
            engine
            and name in engine.options
            and within(settings.facts.version("unsloth"), bounds)
            and engine_option(settings, engine, name)
            and (name in _HANDED_ON or _loads_itself(settings, engine))
        ):
            yield settings.fault(engine.options[name].location, key=name, name=name)
