"""Options and their values, as the user's own files would have them."""

import json
from collections.abc import Mapping

from envcheck.records.run import Run, Via


class Code(str):
    """Python that is written as it stands."""

    def __repr__(self) -> str:
        return str(self)


def spell_all(options: Mapping[str, object], run: Run | None) -> tuple[str, ...]:
    return tuple(spell(name, value, run) for name, value in options.items())


def style(run: Run | None, name: str = "") -> Via | None:
    """How the files give this option, or else most options."""
    if run is None:
        return None
    if name in run.options:
        return run.options[name].via
    ways = [setting.via for setting in run.options.values() if setting.via]
    return max(ways, key=ways.count, default=None)


def spell_name(name: str, run: Run | None, like: str = "") -> str:
    """The name alone. `like` is the option whose place it takes, and whose syntax it gets."""
    return f"--{name}" if style(run, like or name) == "flag" else name


def spell(name: str, value: object, run: Run | None, like: str = "") -> str:
    if name == "zero_optimization" and isinstance(value, dict):
        if run and not run.deepspeed and "deepspeed_config.zero_stage" in run.accelerate:
            offload = ", offload_optimizer_device: cpu" if "offload_optimizer" in value else ""
            return f"zero_stage: {value['stage']}{offload} in accelerate's config"
        return f'"{name}": {json.dumps(value)} in a DeepSpeed config'
    via = style(run, like or name)
    if via in ("keyword", "attribute"):
        return f"{name}={value!r}"
    if via == "flag" and isinstance(value, bool) and run and run.framework == "openrlhf":
        return f"--{name}" if value else f"no --{name}"  # its switches take no value
    text = json.dumps(value) if value is None or isinstance(value, bool) else value
    return {"flag": f"--{name} {text}", "file": f"{name}: {text}"}.get(via or "", f"{name}={text}")


def joined(settings: tuple[str, ...]) -> str:
    return " and ".join([", ".join(settings[:-1]), settings[-1]] if len(settings) > 1 else settings)
