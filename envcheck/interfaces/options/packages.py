"""Where each package keeps its options.

READERS covers TRL, verl, OpenRLHF and ms-swift, and the transformers, vLLM and SGLang that they use.
The options of any other framework are unknown.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath

from envcheck.interfaces.files import PackageFiles
from envcheck.interfaces.options import registries, trl, vllm_defaults
from envcheck.interfaces.options.classes import fields, read_classes
from envcheck.interfaces.options.flags import flags
from envcheck.interfaces.options.hydra import compose
from envcheck.interfaces.options.option import Table, parse
from envcheck.interfaces.options.vllm_serve import serve_flags

Entries = Iterator[tuple[str, Table | None]]


def read_options(files: PackageFiles, package: str) -> dict[str, Table]:
    """A distribution's tables by entry, less any that cannot be read whole. Empty if it has no reader."""
    if package not in READERS:
        return {}
    return {entry: table for entry, table in READERS[package](files) if table}


def _transformers(files: PackageFiles) -> Entries:
    names = ("trainer_utils", "training_args", "training_args_seq2seq")
    classes = read_classes(files, [f"transformers/{name}.py" for name in names])
    for entry in ("TrainingArguments", "Seq2SeqTrainingArguments"):
        yield entry, fields(classes, entry)
    yield "models", registries.model_types(files)


def _vllm(files: PackageFiles) -> Entries:
    yield "models", registries.architectures(files)
    yield "serve", serve_flags(files)
    yield from vllm_defaults.tables(files)


def _sglang(files: PackageFiles) -> Entries:
    yield "models", registries.sglang_architectures(files)


def _verl(files: PackageFiles) -> Entries:
    folder = "verl/trainer/config"
    for entry in ("ppo_trainer", "ppo_megatron_trainer"):
        yield entry, compose(files, folder, entry)
    for engine in (PurePosixPath(name).stem for name in files.names(f"{folder}/model_engine")):
        yield f"ppo_trainer {engine}", compose(files, folder, "ppo_trainer", {"model_engine": engine})
    # The classes that a `_target_` builds from its part of the config.
    sources = [name for name in files.names("verl/workers/config") if name.endswith(".py")]
    classes = read_classes(files, ["verl/base_config.py", *sources])
    for name in classes:
        yield f"verl.workers.config.{name}", fields(classes, name)


def _openrlhf(files: PackageFiles) -> Entries:
    # Its wheels keep the package under NAME.data/purelib.
    for name in files.names("openrlhf/cli") or files.names():
        if found := re.search(r"\bopenrlhf/cli/(train_\w+)\.py$", name):
            yield found[1], flags(parse(files, name))


def _swift(files: PackageFiles) -> Entries:
    pattern = re.compile(r"swift/(?!megatron|ui).*(argument|args_mixin).*\.py")
    classes = read_classes(files, filter(pattern.fullmatch, files.names("swift")))
    yield "rlhf", fields(classes, "RLHFArguments")


READERS: Mapping[str, Callable[[PackageFiles], Entries]] = {
    "trl": trl.tables,
    "transformers": _transformers,
    "vllm": _vllm,
    "sglang": _sglang,
    "verl": _verl,
    "openrlhf": _openrlhf,
    "ms-swift": _swift,
}
