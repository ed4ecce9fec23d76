"""The vLLM engine that Unsloth starts for from_pretrained(fast_inference=True)."""

from collections.abc import Iterator

from envcheck.catalog.features import has
from envcheck.diagnose.checks.run.placement import engine_option
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, run_check
from envcheck.records.run import Engine

# The model types that FastLanguageModel loads itself. It hands any other to FastModel.
_OWN_TYPES = ("llama", "mistral", "gemma", "gemma2", "qwen2", "qwen3")
# These keywords also send a model to FastModel, whose newer releases refuse them beside vLLM.
_HANDED_ON = {
    "full_finetuning": "unsloth.engine_refuses_full_finetuning",
    "load_in_8bit": "unsloth.engine_refuses_8bit",
}


def started(settings: RunView) -> Engine | None:
    """The engine, if the installed Unsloth really starts one for this model."""
    engine = settings.run.unsloth_engine
    if engine is None:
        return None
    settings.certain &= engine.options["fast_inference"].certain
    if has(settings.facts, "unsloth.fast_model_starts_engine"):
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
    for name, feature in (*_HANDED_ON.items(), ("trust_remote_code", "unsloth.engine_refuses_remote_code")):
        if (
            engine
            and name in engine.options
            and has(settings.facts, feature)
            and engine_option(settings, engine, name)
            and (name in _HANDED_ON or _loads_itself(settings, engine))
        ):
            yield settings.fault(engine.options[name].location, key=name, name=name)
