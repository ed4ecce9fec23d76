"""A command taken apart: the launcher and its flags, the program, and the program's arguments."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from envcheck.catalog.frameworks import framework_of_program
from envcheck.launch.files import Files
from envcheck.launch.flags import Arguments, split_flags
from envcheck.records.run import Setting
from envcheck.shell.command import Command, program_name
from envcheck.shell.values import Word, is_blank, setting

# Each launcher's flags that take no value.
_SWITCHES = {
    "python": ("u", "m", "i", "O", "OO", "B", "E", "s", "S", "I", "q", "v"),
    "accelerate": "m module no_python multi_gpu cpu tpu use_deepspeed use_fsdp use_megatron_lm"
    " use_parallelism_config same_network debug q quiet enable_cpu_affinity downcast_bf16"
    " dynamo_use_fullgraph dynamo_use_dynamic",
    "torchrun": ("m", "module", "no_python", "standalone", "run_path", "use_env"),
    "deepspeed": (
        "module",
        "no_python",
        "no_local_rank",
        "no_ssh",
        "no_ssh_check",
        "force_multi",
        "save_pid",
        "elastic_training",
        "bind_cores_to_rank",
    ),
    "ray": ("no_wait", "verbose", "v"),
}
_LAUNCHER_MODULES = {
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torchrun",
    "accelerate.commands.launch": "accelerate-launch",
    "accelerate.commands.accelerate_cli": "accelerate",
    "deepspeed.launcher.runner": "deepspeed",
    "vllm.entrypoints.openai.api_server": "vllm serve",
    "vllm.entrypoints.api_server": "vllm serve",
    "vllm.entrypoints.cli.main": "vllm",
    "trl.scripts.vllm_serve": "trl vllm-serve",
}


@dataclass(frozen=True)
class Launch:
    command: Command
    launcher: str | None  # None for a tool that picks its own: vllm, or a framework's program
    program: str  # a script, a module, or a tool with its subcommand ("trl grpo")
    arguments: Sequence[Word]
    is_module: bool = False
    flags: Arguments = field(default_factory=Arguments)  # the launcher's


def read_launch(command: Command, files: Files) -> Launch | None:
    name = program_name(command.words[0])
    words = command.words[1:]
    first = words[0].text if words else ""
    if name == "vllm" or framework_of_program(name):
        return Launch(command, None, f"{name} {first}", words[1:])
    if name == "ray":
        return (
            _ray_job(command, words[2:], files)
            if [word.text for word in words[:2]] == ["job", "submit"]
            else None
        )
    if name == "accelerate" and first == "launch":
        return _launched(command, "accelerate", words[1:], files)
    if name in ("accelerate-launch", "torchrun", "deepspeed"):
        return _launched(command, name.removesuffix("-launch"), words, files)
    if name.startswith("python") or is_blank(name):
        return _launched(command, "python", words, files)
    return None


def _launched(command: Command, launcher: str, words: Sequence[Word], files: Files) -> Launch | None:
    flags, rest = split_flags(words, _SWITCHES[launcher])
    if not rest or (launcher == "python" and "c" in flags.options):
        return None
    program, *arguments = rest
    is_module = bool({"m", "module"} & flags.options.keys())
    if is_module and program.text in _LAUNCHER_MODULES:
        spelled = [replace(program, text=text) for text in _LAUNCHER_MODULES[program.text].split()]
        return read_launch(replace(command, words=(*spelled, *arguments)), files)
    return Launch(command, launcher, program.text, arguments, is_module, flags)


def _ray_job(command: Command, words: Sequence[Word], files: Files) -> Launch | None:
    flags, rest = split_flags(words, _SWITCHES["ray"])
    variables = {**command.variables, **_runtime_variables(flags, command, files)}
    while rest and (assignment := rest[0].text.partition("="))[1]:
        variables[assignment[0]] = setting(assignment[0], assignment[2], rest.pop(0).location)
    if not rest:
        return None
    launch = read_launch(replace(command, words=tuple(rest), variables=variables), files)
    return replace(launch, launcher="ray") if launch and launch.launcher == "python" else launch


def _runtime_variables(flags: Arguments, command: Command, files: Files) -> Mapping[str, Setting]:
    if config := files.find(flags.text("runtime_env"), command.location.file):
        listed = {
            key.removeprefix("env_vars."): item
            for key, item in config.keys.items()
            if key.startswith("env_vars.")
        }
        return {name: replace(item, name=name, value=str(item.value)) for name, item in listed.items()}
    try:
        variables = json.loads(flags.text("runtime_env_json") or "")["env_vars"].items()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}
    return {
        name: setting(name, str(value), flags.words["runtime_env_json"].location) for name, value in variables
    }
