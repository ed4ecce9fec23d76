"""ms-swift's commands, and the options that it adds to those of TRL."""

import re

from envcheck.launch.files import Files
from envcheck.launch.frameworks import trainer
from envcheck.launch.frameworks.command_line import Training, as_own_program, read_flags_and_recipe
from envcheck.launch.frameworks.lookup import Derived, Lookup, converted
from envcheck.launch.launchers import Launch
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting

_MAIN = re.compile(r"(?:swift |(?:.*/)?swift[./]cli[./])(rlhf|sft|pt)(?:\.py)?")


def read_command(launch: Launch, files: Files, facts: Facts) -> Training | None:
    main = _MAIN.fullmatch(launch.program)
    return as_own_program(read_flags_and_recipe(launch, files), "swift", main[1]) if main else None


def derive(lookup: Lookup, run: Run) -> Derived:
    found = trainer.training_settings(lookup, run)
    found["grpo"] = converted(lookup.first("grpo"), lambda kind: kind == "grpo")
    found["precision"] = trainer.stated_precision(lookup) or run.options.get("torch_dtype")
    if run.entry in ("sft", "pt"):
        found.setdefault("vllm", Setting("use_vllm", False))
    return trainer.with_engine(found, run)
