"""Measure each trial with the packages that this interpreter has, and merge the readings into a JSON file.

/path/to/venv/bin/python -m tools.calibrate tests/memory/readings.json [--of verl]
"""

import argparse
import gc
import json
from collections.abc import Sequence
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tools.calibrate.trials import ENGINE_TRIALS, TRIALS, VERL_TRIALS

# The module that measures, its trials, and the packages that it reads beside torch and transformers.
_SUBJECTS: dict[str, tuple[str, Sequence[Any], Sequence[str]]] = {
    "trl": ("step", TRIALS, ("trl", "peft", "accelerate")),
    "verl": ("verl_step", VERL_TRIALS, ("verl",)),
    "vllm": ("vllm_load", ENGINE_TRIALS, ("vllm",)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readings", type=Path)
    parser.add_argument("--of", choices=_SUBJECTS, default="trl")
    parser.add_argument("--only", type=int, nargs="+", help="trials, from 0")
    arguments = parser.parse_args()
    module, trials, names = _SUBJECTS[arguments.of]
    measure = import_module(f"tools.calibrate.{module}").measure

    import torch

    packages = {name: version(name) for name in (*names, "transformers", "torch")}
    on_gpu = arguments.of == "trl" and torch.cuda.is_available()
    device = torch.cuda.get_device_name() if on_gpu else "cpu"
    for number in arguments.only or range(len(trials)):
        gc.collect()
        setting = {"packages": packages, "device": device, "trial": asdict(trials[number])}
        reading = {**setting, "bytes": measure(trials[number])}
        kept = json.loads(arguments.readings.read_text()) if arguments.readings.exists() else []
        kept = [each for each in kept if {key: each[key] for key in setting} != setting]
        arguments.readings.write_text("[\n" + ",\n".join(map(json.dumps, [*kept, reading])) + "\n]\n")


if __name__ == "__main__":
    main()
