"""The vLLM servers that a script starts beside the trainer."""

from envcheck.catalog.frameworks import frameworks
from envcheck.launch.files import Files
from envcheck.launch.flags import Arguments, read_flags
from envcheck.launch.launchers import Launch
from envcheck.records.run import Engine
from envcheck.shell.values import setting

_SHORT_FLAGS = {"tp": "tensor_parallel_size", "dp": "data_parallel_size", "pp": "pipeline_parallel_size"}


def is_server(launch: Launch) -> bool:
    return launch.program == "vllm serve" or any(launch.program in each.servers for each in frameworks())


def read_server(launch: Launch, files: Files) -> tuple[Engine, Arguments]:
    words, command = launch.arguments, launch.command
    model = {}
    if words and not words[0].text.startswith("-"):
        model["model"] = setting("model", words[0].text, words[0].location, "flag")
    flags = read_flags(words[len(model) :])
    config = files.find(flags.text("config"), command.location.file)
    options = {}
    for key, value in {**model, **(config.keys if config else {}), **flags.options}.items():
        name = key.replace("-", "_").removeprefix("vllm_")  # swift prefixes vLLM's names
        options[_SHORT_FLAGS.get(name, name)] = value
    whole = flags.whole and (bool(config and config.keys) or "config" not in options)
    return Engine(launch.program, command.location, options, whole, command.variables), flags
