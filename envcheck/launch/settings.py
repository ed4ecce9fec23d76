"""The settings that no framework owns, from its own options and the installed version's defaults."""

from dataclasses import replace

from envcheck.launch.frameworks.registry import derive
from envcheck.records.facts import Facts
from envcheck.records.run import Run

_DTYPES = {"bfloat16": "bf16", "float16": "fp16", "half": "fp16", "float32": "fp32", "float": "fp32"}


def with_defaults(run: Run, facts: Facts) -> Run:
    """Call it again when a version in `facts` changes: the settings with no location are made anew."""
    settings = {
        name: setting
        for name, setting in run.settings.items()
        if setting.location or name in ("nodes", "processes", "unsloth", "shell", "uv_run")
    }
    for name, derived in derive(replace(facts, run=run), run).items():
        stated = settings.get(name)
        # What a script's own code leaves unknown, a flag may tell, but a default may not.
        if derived and (stated is None or (not stated.known and derived.known and derived.location)):
            settings[name] = replace(derived, name=derived.name or name)
    for name in {"precision", "model_dtype", "vllm_dtype"} & settings.keys():
        dtype = str(settings[name].value).removeprefix("torch.")
        settings[name] = replace(settings[name], value=_DTYPES.get(dtype, settings[name].value))
    return replace(run, settings=settings, others=tuple(with_defaults(each, facts) for each in run.others))
