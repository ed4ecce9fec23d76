"""The fields of TRL's configs, and the keywords of its trainers."""

import ast
from collections.abc import Iterator

from envcheck.interfaces.files import PackageFiles
from envcheck.interfaces.options.classes import Classes, fields, read_classes
from envcheck.interfaces.options.option import Table
from envcheck.interfaces.python.signatures import of_function

# Each method's name in its classes, and in its files.
_METHODS = {
    **{name: name.lower() for name in ("GRPO", "SFT", "DPO", "RLOO", "Reward", "PPO", "KTO", "ORPO")},
    **{name: name.lower() for name in ("CPO", "BCO", "GKD", "XPO", "PRM")},
    "OnlineDPO": "online_dpo",
    "NashMD": "nash_md",
}
_SHARED = (
    "trl/trainer/base_config.py",
    "trl/trainer/model_config.py",
    "trl/trainer/utils.py",
    "trl/utils.py",
    "trl/commands/cli_utils.py",
    "trl/scripts/utils.py",
)


def tables(files: PackageFiles) -> Iterator[tuple[str, Table | None]]:
    configs = {**read_classes(files, _SHARED)}
    for stem in _METHODS.values():
        configs |= _defined(files, stem, "config")
    for method, stem in _METHODS.items():
        name = f"{method}Config"
        # Before 0.12, PPOConfig was another class of that name, with none of TrainingArguments' fields.
        old = method == "PPO" and name in configs and not configs[name].bases
        yield f"old {name}" if old else name, fields(configs, name)
        # What the trainer's script parses beside its config.
        classes = {**configs, **read_classes(files, [f"trl/scripts/{stem}.py"])}
        parts = ("ScriptArguments", f"{method}ScriptArguments", "ModelConfig", "DatasetMixtureConfig")
        found = [fields(classes, part) or {} for part in parts]
        yield f"{name} script", {key: table[key] for table in found for key in table}
        trainer = _defined(files, stem, "trainer").get(f"{method}Trainer")
        yield f"{method}Trainer", _keywords(trainer) if trainer else None
    yield "vllm-serve", fields(read_classes(files, ["trl/scripts/vllm_serve.py"]), "ScriptArguments")


def _defined(files: PackageFiles, stem: str, kind: str) -> Classes:
    """A class that moves to or from trl.experimental leaves a stub behind: `class PPOConfig(_PPOConfig)`."""
    return {
        name: node
        for folder in (f"experimental/{stem}", "trainer")
        for name, node in read_classes(files, [f"trl/{folder}/{stem}_{kind}.py"]).items()
        if f"_{name}" not in map(ast.unparse, node.bases)
    }


def _keywords(trainer: ast.ClassDef) -> Table | None:
    """None if it may take any."""
    for node in trainer.body:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            # huggingface_hub's decorator only warns.
            node.decorator_list = [
                each
                for each in node.decorator_list
                if not ast.unparse(each).startswith("_deprecate_arguments(")
            ]
            signature = of_function(node, method=True)
            if signature and not signature.more_keywords:
                return {name: {} for name in (*signature.positional, *signature.keyword_only)}
    return None
