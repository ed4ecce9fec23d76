"""The run that a Python script sets up, from the calls that it makes into the training libraries."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from envcheck.errors import InputError
from envcheck.launch.documents import Document
from envcheck.launch.files import Files
from envcheck.launch.python import models, unfollowed
from envcheck.launch.python.interpreter import Interpreter
from envcheck.launch.python.objects import Function, Record
from envcheck.launch.python.parsers import Invocation, Parser, is_library_class
from envcheck.launch.python.ranks import starts_ranks
from envcheck.launch.python.trainers import default_config, trainer_settings, trl_calls
from envcheck.records.run import Engine, Location, Run, Setting

_TRL_CONFIG = re.compile(
    r"(?:\w*GRPO|GSPO|RLOO|PPO|OnlineDPO|DPO|SFT|KTO|ORPO|CPO|BCO|GKD|NashMD|XPO|PRM|Reward|Distillation)\w*Config"
)
_ARGUMENTS = ("TrainingArguments", "Seq2SeqTrainingArguments")
_OWN_TRAINER = re.compile(r"(?:GRPO|GSPO|DAPO)\w*Trainer\w*$", re.IGNORECASE)
# A subclass that replaces only these trains as TRL's own trainer does.
_ONLY_REPORTS = re.compile(r"log|log_metrics|save_model|_save|_save_checkpoint|create_model_card|push_to_hub")
_MAX_TRAINERS = 20


@dataclass(frozen=True)
class Script:
    run: Run = field(default_factory=Run)
    trains: bool = False  # it makes training arguments or a trainer
    takes_flags: bool = False  # its training arguments come from the command line


def read_script(document: Document, files: Files, invocation: Invocation) -> list[Script]:
    """One for each time that the script trains, and at least one. A GRPO run is first."""
    interpreter = _interpret(document, files, invocation)
    calls = interpreter.calls
    trainers = sorted(filter(_is_trainer, calls), key=_preference, reverse=True)
    configs = sorted(filter(_is_config, calls), key=_preference, reverse=True)
    pairs: list[tuple[Record | None, Record | None]] = []
    for trainer in _first_or_none(trainers):
        config = _config_of(trainer)
        if trainer and not config and _is_stock(trainer) and (config := default_config(trainer)):
            calls.insert(calls.index(trainer), config)
        # With none in sight, it may be given any of those that the script makes.
        possible = [config] if config else _first_or_none(configs)
        if config or not pairs:
            pairs += [(trainer, each) for each in possible if _name(each) == _name(possible[0])]
    scripts = [_script(interpreter, *pair) for pair in pairs]
    unread = (
        *interpreter.unread,
        *unfollowed.of_script(interpreter.trees[0], interpreter.entered, str(document.path)),
    )
    start = Location(str(document.path))
    return [
        replace(each, run=replace(each.run, start=start, unread=unread + each.run.unread)) for each in scripts
    ]


def _script(interpreter: Interpreter, trainer: Record | None, config: Record | None) -> Script:
    calls = interpreter.calls
    unsloth = any(name.partition(".")[0] == "unsloth" for name in interpreter.imported)
    run = Run(
        settings=models.policy_settings(calls, trainer, config)
        | {"unsloth": Setting("unsloth", unsloth, calls[0].at if calls else None)}
        | (trainer_settings(trainer, interpreter.starts.get(trainer)) if trainer else {}),
        variables=interpreter.environ.settings(),
        engine=next((_engine(call) for call in calls if _starts_vllm(call)), None),
        unsloth_engine=models.unsloth_engine(calls, trainer),
        loads=models.loads(calls, trainer, config, _is_config),
        trainers=tuple(trl_calls(filter(_is_trainer, calls))),
        policy_in_sight=models.policy_in_sight(calls, trainer),
        own_launcher=any(map(starts_ranks, interpreter.trees)),
        scripts={str(module.path): module.text for module in interpreter.modules},
    )
    if config is None:
        framework = "other" if trainer and not _is_stock(trainer) else None
        return Script(
            replace(run, framework=framework, location=trainer.at if trainer else None), bool(trainer)
        )
    parser = next((each for each in config.arguments if isinstance(each, Parser)), None)
    # The defaults of a subclass that is out of sight may not be TRL's.
    in_sight = is_library_class(config.made_by) or _name(config) == str(
        config.made_by and config.made_by.path
    )
    stock = _is_stock(trainer) if trainer else not _has_own_trainer(interpreter)
    extends_trl = trainer and not stock and trainer.made_by and trainer.made_by.root == "trl"
    own_options = parser.own_options() if parser else frozenset()
    if parser and parser.takes_trl_classes() and _name(config) in _ARGUMENTS:
        own_options = None  # ModelConfig's and ScriptArguments' are indexed only with a config of TRL's
    run = replace(
        run,
        framework="trl" if stock and _name(config) not in _ARGUMENTS else "other",
        extends="trl" if extends_trl and _name(config) not in _ARGUMENTS else None,
        certain=config.certain,
        entry=_name(config),
        location=config.at,
        options=_options(config, in_sight),
        options_whole=config.whole and in_sight,
        own_options=own_options,
    )
    return Script(run, trains=True, takes_flags=parser is not None)


def _interpret(document: Document, files: Files, invocation: Invocation) -> Interpreter:
    interpreter = Interpreter(files, invocation)
    try:
        module = interpreter.run(document)
        # Fire, Typer, Hydra or Modal may be what calls the function that trains.
        functions = [
            each for each in module.names.values() if isinstance(each, Function) and each.scope is module
        ]
        for function in sorted(functions, key=lambda each: each.node.name not in ("main", "train")):
            if function.node not in interpreter.entered and not any(map(_is_config, interpreter.calls)):
                interpreter.enter(function, Record(Location(module.file), whole=False))
    except RecursionError as error:
        raise InputError(f"{document.path} is nested too deeply") from error
    return interpreter


def _name(call: Record | None) -> str:
    return call.made_by.name if call and call.made_by else ""


def _first_or_none(calls: list[Record]) -> Sequence[Record | None]:
    return calls[:_MAX_TRAINERS] if calls else (None,)


def _is_trainer(call: Record) -> bool:
    return _name(call).endswith("Trainer") or bool(_OWN_TRAINER.search(_name(call)))


def _is_config(call: Record) -> bool:
    if _name(call) in _ARGUMENTS:
        return True
    from_trl = call.made_by is not None and call.made_by.root == "trl"
    return bool(_TRL_CONFIG.fullmatch(_name(call))) and (from_trl or _name(call) == "GRPOConfig")


def _preference(call: Record) -> tuple[bool, bool]:
    """A script may warm up with SFT first; GRPO is the run that we are asked about."""
    return "GRPO" in _name(call), call.certain


def _config_of(trainer: Record | None) -> Record | None:
    given: list[Any] = [trainer.get("args"), *trainer.arguments] if trainer else []
    return next((each for each in given if isinstance(each, Record) and _is_config(each)), None)


def _is_stock(trainer: Record) -> bool:
    """Whether it is TRL's own, or a name that nothing in sight defines, as in a pasted excerpt."""
    path = trainer.made_by.path if trainer.made_by else ""
    changed = trainer.own_class and not all(map(_ONLY_REPORTS.fullmatch, trainer.own_class.members))
    if changed or (path.startswith("trl.experimental.") and path.endswith(".GRPOTrainer")):
        return False
    return path.startswith("trl.") or path == "GRPOTrainer"


def _has_own_trainer(interpreter: Interpreter) -> bool:
    foreign = [name for name in interpreter.imported if not name.startswith(("trl.", "unsloth"))]
    return any(_OWN_TRAINER.search(name) for name in (*foreign, *(each.name for each in interpreter.classes)))


def _options(config: Record, in_sight: bool) -> dict[str, Setting]:
    members = config.own_class.members if config.own_class else {}
    own_defaults = {name: item for name, item in members.items() if not isinstance(item.value, Function)}
    merged = replace(config, fields=(own_defaults if config.whole else {}) | config.fields)
    if config.arguments and isinstance(config.arguments[0], str):
        merged.put("output_dir", config.arguments[0], config.at, "keyword")
    options = merged.settings()
    for name, option in options.items():
        # A subclass takes its own fields, and if it has an __init__, anything.
        if option.via == "keyword" and (name in members or "__init__" in members or not in_sight):
            option = replace(option, via="attribute")
        options[name] = option if config.certain else replace(option, certain=False)
    return options


def _starts_vllm(call: Record) -> bool:
    from_vllm = call.made_by is not None and call.made_by.root == "vllm" and not call.own_class
    return from_vllm and _name(call) in ("LLM", "EngineArgs", "AsyncEngineArgs")


def _engine(call: Record) -> Engine:
    if call.arguments:
        call.put("model", call.arguments[0], call.at, "keyword")
    return Engine("LLM", call.at, call.settings(), call.whole)
