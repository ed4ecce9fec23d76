"""LLaMA-Factory's command. Rules know its runs as those of an "other" trainer."""

from dataclasses import replace

from envcheck.launch.files import Files
from envcheck.launch.frameworks import trainer
from envcheck.launch.frameworks.command_line import Training, read_flags_and_recipe
from envcheck.launch.hydra import read_overrides
from envcheck.launch.launchers import Launch
from envcheck.records.facts import Facts

derive = trainer.derive


def read_command(launch: Launch, files: Files, facts: Facts) -> Training | None:
    if launch.program not in ("llamafactory-cli train", "lmf train"):
        return None
    training = read_flags_and_recipe(launch, files)
    overrides, _ = read_overrides(training.arguments.positional)  # key=value may follow the recipe
    run = replace(training.run, framework="other", options={**training.run.options, **overrides.options})
    return replace(training, run=run)
