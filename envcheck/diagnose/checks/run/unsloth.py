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


def started(view: RunView) -> Engine | None:
    """The engine, if the installed Unsloth really starts one for this model."""
    engine = view.run.unsloth_engine
    if engine is None:
        return None
    view.certain &= engine.options["fast_inference"].certain
    if has(view.facts, "unsloth.fast_model_starts_engine"):
        return engine
    return engine if _loads_itself(view, engine) else None


def _loads_itself(view: RunView, engine: Engine) -> bool:
    if engine.command != "FastLanguageModel" or any(engine_option(view, engine, name) for name in _HANDED_ON):
        return False
    if (kind := view.model().type) is None:
        raise Unsettled("model.type")
    return kind in _OWN_TYPES


@run_check
def refused(view: RunView) -> Iterator[Fault]:
    engine = view.run.unsloth_engine
    for name, feature in (*_HANDED_ON.items(), ("trust_remote_code", "unsloth.engine_refuses_remote_code")):
        if (
            engine
            and name in engine.options
            and has(view.facts, feature)
            and engine_option(view, engine, name)
            and (name in _HANDED_ON or _loads_itself(view, engine))
        ):
            yield view.fault(engine.options[name].location, key=name, name=name)
