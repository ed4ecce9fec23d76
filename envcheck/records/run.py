"""The training run that a user's launch files describe, in terms that no framework owns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# In a Setting's text, the part that only running would tell.
GAP = "…"

# How a value was given: a Python keyword or attribute, --flag, a key in a file, or Hydra's key=value.
Via = Literal["keyword", "attribute", "flag", "file", "override"]
MistakeKind = Literal[
    "unset",
    "no-backslash",
    "backslash-space",
    "no-space",
    "comment",
    "blank-line",
    "crlf",
    "override",
    "json",
    "unclosed",
    "unexpected",
    "unread",
    "late-directive",
]


@dataclass(frozen=True)
class Location:
    file: str
    line: int | None = None
    cell: int | None = None  # of a notebook, counting all its cells from 1; `line` is then the cell's own

    def __str__(self) -> str:
        cell = f":cell {self.cell}" if self.cell else ""
        return self.file + cell + ("" if self.line is None else f":{self.line}")


@dataclass(frozen=True)
class Setting:
    name: str  # as the user or the framework spells it
    value: Any  # None, bool, int, float, str, or a list or dict of those
    location: Location | None = None  # None for a default
    known: bool = True  # False: it is set, to something that only running would tell
    via: Via | None = None
    prefix: str = ""  # Hydra's "+" (add), "++" (add or replace) or "~" (delete)
    certain: bool = True  # False: it is set only on a branch that may not be taken


# What a rule can ask as `run.NAME`, and the values that each takes.
SETTINGS = {
    "grpo": "true if the run trains with GRPO",
    "unsloth": "true if Unsloth is imported, which patches TRL's trainers and configs",
    "launcher": "accelerate, torchrun, deepspeed, ray or python",
    "shell": "true if a shell script was read",
    "uv_run": "true if the training command runs under uv run",
    "processes": "training processes (one GPU each) over all nodes",
    "nodes": "machines",
    "visible_gpus": "the entries of the training command's CUDA_VISIBLE_DEVICES, as a list of strings",
    "model": "the policy's Hub name or folder",
    "model_form": "what a script hands its trainer: name, model (loaded, with no adapters) or peft",
    "peft_config": "true if a script hands its trainer a peft_config",
    "eval_dataset": "true if a script hands its trainer an eval_dataset",
    "rewards": "how many reward functions a script hands its trainer",
    "precision": "of training: bf16, fp16 or fp32",
    "model_dtype": "that the weights are loaded in: bf16, fp16, fp32 or auto",
    "attention": "flash_attention_2, sdpa, eager, ...",
    "device_map": "true if a model is loaded with a device_map",
    "lora": "true if only adapters are trained",
    "lora_rank": "the adapters' rank",
    "lora_targets": "the modules that get adapters: a list of names, or one name such as all-linear",
    "quantization": "4bit or 8bit; false if the weights are not quantized as they load",
    "gradient_checkpointing": "true if activations are recomputed",
    "liger": "true if Liger's kernels or loss are used",
    "zero_stage": "DeepSpeed's ZeRO stage, 0 to 3; false without DeepSpeed",
    "fsdp": "true if FSDP shards the model",
    "offload_optimizer": "true if the optimizer's state is kept off the GPU",
    "offload_parameters": "true if the weights are kept off the GPU",
    "micro_batch": "sequences per GPU in one forward pass",
    "gradient_accumulation": "forward passes per optimizer step",
    "generations": "completions per prompt",
    "prompt_length": "the limit on a prompt, in tokens",
    "completion_length": "the limit on a completion, in tokens",
    "resume": "true if training resumes from a checkpoint",
    "vllm": "true if vLLM generates the rollouts",
    "vllm_mode": "colocate, server, or device (a spare GPU in the first process: TRL 0.14 and 0.15)",
    "vllm_dtype": "that vLLM is asked for: bf16, fp16, fp32 or auto",
    "vllm_memory": "vLLM's share of each GPU, 0 to 1",
    "vllm_max_model_len": "the context that vLLM is asked for, in tokens",
    "vllm_sleep": "true if vLLM's sleep mode frees its memory between rollouts",
    "tensor_parallel": "GPUs per vLLM engine",
}


@dataclass(frozen=True)
class Engine:
    """A vLLM engine that the files start themselves."""

    command: str  # "trl vllm-serve", "vllm serve", "swift rollout", or "LLM" in Python
    location: Location
    options: Mapping[str, Setting] = field(default_factory=dict)  # "model", "tensor_parallel_size", ...
    options_whole: bool = False
    variables: Mapping[str, Setting] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelLoad:
    """A call to transformers' from_pretrained, the user's own or one that TRL makes for them."""

    location: Location
    keywords: Mapping[str, Setting] = field(default_factory=dict)
    # Whether the training arguments, or an Accelerator, exist by then. Only they switch ZeRO-3 on.
    after_setup: bool | None = None
    by_trainer: bool = False  # TRL loads it, with the config's model_init_kwargs
    certain: bool = True  # False: on a branch that may not be taken
    whole: bool = True  # False if it also gets keywords that are out of sight
    of_policy: bool = True  # False for another model, such as one loaded to merge adapters into


@dataclass(frozen=True)
class TrainerCall:
    """A script makes one of TRL's own trainers."""

    name: str  # "SFTTrainer"
    location: Location
    keywords: Mapping[str, Location]  # those that it surely passes
    certain: bool = True  # False: on a branch that may not be taken


@dataclass(frozen=True)
class ScriptMistake:
    """A place where a launch file does not say what its author meant."""

    kind: MistakeKind
    location: Location
    variable: str = ""  # for "unset": the variable, and the option that it leaves empty
    option: str = ""  # for "override" and "late-directive" too
    token: str = ""  # for "unclosed" and "unexpected": the word or quote at fault
    missing: str = ""  # for "unclosed": what must follow it


@dataclass(frozen=True)
class Unread:
    """A part of the launch files that reading them does not settle."""

    location: Location
    what: str  # a sentence: "train.py was not found."
    hides_a_run: bool = False  # it may train, in a way that no check has seen


@dataclass(frozen=True)
class RunReading:
    """How a report understood the launch files."""

    read_as: tuple[str, ...]  # a sentence for each run: "Read train.sh as TRL 1.13.0's GRPO on 8 GPUs."
    unread: tuple[Unread, ...] = ()
    rehearse: str | None = None  # the command that would run what was not read


@dataclass(frozen=True)
class Run:
    # Whose own trainer runs: the name of a file in rules/frameworks, or other (a fork, a plain Trainer).
    framework: str | None = None
    # What takes the options: a config class ("GRPOConfig", "TrainingArguments"), verl's Hydra config
    # ("ppo_trainer"), OpenRLHF's module ("train_ppo_ray") or swift's subcommand ("rlhf").
    entry: str | None = None
    location: Location | None = None  # of the config's call, else of the training command
    # Keyed as in SETTINGS, defaults included. A missing key is unknown.
    settings: Mapping[str, Setting] = field(default_factory=dict)
    # The framework's own options that the files set, by its own names: no dashes, no Hydra prefix.
    # catalog.options.option gives the value that the trainer will see, defaults included.
    options: Mapping[str, Setting] = field(default_factory=dict)
    # False if options may come from where we cannot see, which makes every default unknown.
    options_whole: bool = False
    # True if all that is out of sight is what the script's caller may add ("$@"). The defaults
    # then hold for the script run bare, which supports a warning but not an error.
    open_ended: bool = False
    # The flags and keys that the user's own script or config declares beside the entry's.
    # None if that file is out of sight, so that any name may be valid.
    own_options: frozenset[str] | None = None
    # The variables that the files set for the training command. A value of None is `unset`.
    variables: Mapping[str, Setting] = field(default_factory=dict)
    # accelerate's config file under its flags, by the file's dotted keys: "deepspeed_config.zero_stage".
    accelerate: Mapping[str, Setting] = field(default_factory=dict)
    # The DeepSpeed config, by dotted keys: "zero_optimization.stage", "bf16.enabled".
    deepspeed: Mapping[str, Setting] = field(default_factory=dict)
    # Who names that config: the trainer's `deepspeed` option, or accelerate's `deepspeed_config_file`.
    deepspeed_from: Literal["trainer", "accelerate"] | None = None
    engine: Engine | None = None
    # Unsloth's from_pretrained(fast_inference=True). Its command is the class: "FastLanguageModel".
    unsloth_engine: Engine | None = None
    loads: tuple[ModelLoad, ...] = ()
    policy_in_sight: bool = True  # False if the policy is loaded by code that was not read
    trainers: tuple[TrainerCall, ...] = ()
    own_launcher: bool = False  # the script starts or counts its ranks itself, as with mp.spawn
    mistakes: tuple[ScriptMistake, ...] = ()
    # With no framework: the script or command that was given, in which no known trainer was found.
    unknown_trainer: Location | None = None
    # The source of each of the user's Python files, by path.
    scripts: Mapping[str, str] = field(default_factory=dict)
    extends: str | None = None  # for "other": the framework whose trainer the user's own is a subclass of
    start: Location | None = None  # the command that starts it, else its script or recipe
    certain: bool = True  # False: it is on a branch that may not be taken
    # The fields below are filled in for the first run only, and speak for them all.
    runnable: tuple[str, ...] = ()  # the shell and Python files that were given
    unread: tuple[Unread, ...] = ()
    # The further runs that the same files start: a sweep, a second command, another branch.
    others: tuple["Run", ...] = ()

    @property
    def policy_loads(self) -> tuple[ModelLoad, ...]:
        return tuple(load for load in self.loads if load.of_policy)

    def is_doubted(self, setting: Setting) -> bool:
        """Whether the files may leave another value in force than this one, which they set."""
        return self.certain and not setting.certain and setting.location is not None

    def get(self, name: str) -> Setting | None:
        """A setting whose value is known."""
        setting = self.settings.get(name)
        return setting if setting and setting.known else None
