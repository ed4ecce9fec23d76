"""Prove that this Python environment can run GRPO: python verify.py [--stage NAME] [--require-gpu]

Each stage runs offline, in a process and a temporary folder of its own.
Exit 0: no stage failed. Exit 1: a stage failed. Exit 2: bad usage.
"""

# Written by envcheck. It needs only the standard library of Python 3.8 to start.

from __future__ import annotations

import os
import sys

if __name__ == "__main__":
    # A `datasets/` folder or a `random.py` among the user's files must not stand in for the real one.
    _USER_FOLDERS = (os.path.realpath(os.curdir), os.path.dirname(os.path.realpath(__file__)))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) not in _USER_FOLDERS]

import argparse
import contextlib
import ctypes
import faulthandler
import gc
import importlib
import importlib.util
import json
import math
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import traceback
import warnings
from collections import Counter
from datetime import timedelta
from importlib import metadata
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Literal, NamedTuple, Sequence


# ------------------------------------------------------------------------------------------------------------
# What counts as a secret, and how it is kept out of all that is shown or stored.

# This module is also part of verify.py, so it keeps to the standard library of Python 3.8.
# The patterns are strings, which `re` compiles on first use: most runs never need most of them.

HIDDEN = "***"

# Hosts whose paths are public, so that a long run of letters and digits there is a commit or a hash.
PUBLIC_HOSTS = (
    "download.pytorch.org",
    "files.pythonhosted.org",
    "github.com",
    "huggingface.co",
    "pypi.org",
    "raw.githubusercontent.com",
    "wheels.vllm.ai",
)

# Names are compared in snake_case. OpenRLHF's --use_wandb takes the key itself.
_SECRET_NAME = (
    r"secret|passw(?:or)?d|passphrase|credential|authorization|cookie|use_wandb"
    r"|(?:api|access|private|wandb|auth|account|license)_?key|(?:hf|hub|api|auth|access)_?token(?!s|iz|_id)"
    r"|(?:^|_)(?:token|key|pat|auth|pass|signature|sig)(?:_\d+)?$|_pwd$|^(?:token|key)_(?:value|str)$"
)
_SECRET_HINT = r"key|token(?!s|izer)|secret|pass|pwd|cred|auth|cookie|signature|_pat$"
# A tokenizer's tokens and a data set's columns go by the same words.
_HARMLESS_NAME = (
    r"(?:^|_)(?:pad|eos|bos|eot|unk|sep|cls|mask|image|video|audio|vision|special|stop|start|end|per|first"
    r"|last|next|new|max|think|seq|mean|sum)_token$"
    r"|(?:^|_)(?:prompt|response|input|output|label|answer|question|text|messages?|images?|videos?|tools"
    r"|chosen|rejected|thinking|template|reward|fn|source|sort|cache|triton|full|dict|metric)_key$"
    r"|(?:^|_)(?:forward|backward)_pass$|_(?:file|path|dir|error|exception|warning)$|implicit_token$"
)
# In a sentence these are ordinary words, as in "Missing key: lora_rank".
_ORDINARY_WORDS = ("key", "token", "pass", "auth", "signature", "sig", "pat", "secret", "secrets")
# A switch, a small number, a version, or something that stands for a value.
_HARMLESS_VALUE = (
    r"(?i:none|null|true|false|yes|no|str)[.)\]}`]*|\d{0,3}[.)\]}`]*|\$[A-Z_][A-Z\d_]*|\$[{(].*|<[^>]*>?"
    r"|[.*…]+[)\]}`]*|id=[\w.]+|\d{1,4}(?:\.\d{1,4}){1,3}[.)]?"
)

_TOKEN_SHAPE = (
    r"(?<![A-Za-z0-9])(?:"
    r"(?:hf_|api_org_|gh[pousr]_|gsk_|r8_|npm_|dapi|xai-|tgp_v1_)[A-Za-z0-9]{20,}"
    r"|hf_(?=[a-z]*[A-Z\d])[A-Za-z0-9]{12,}"
    r"|(?:github_pat_|gl(?:pat|dt|rt|ptt|cbt)-|xox[a-z]-|wandb_v1_|dckr_pat_|nvapi-|pypi-Ag|AIza|ya29\.)[\w-]{12,}"
    r"|sk-(?=[\w-]{0,40}[A-Za-z0-9]{12})[\w-]{16,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{12,}"
    r"|eyJ[\w-]{12,}(?:\.[\w-]+){0,2}"
    r")"
)
# Weights & Biases' older keys look just like a git commit.
_BARE_HEX_KEY = r"\b[0-9a-f]{40}\b"

# NAME=, "name": and env["NAME"] =, or an option before its value: --name value and '--name', 'value'.
_NAME_BEFORE_VALUE = (
    r"""(?<![\w.-])(?:(?P<name>[\w.-]{1,200})\\?['"]?\]?[ \t]{0,40}(?P<sign>:(?!:)|=(?!=))[ \t]{0,40}"""
    r"""|(?P<option>--[\w.-]{1,200})['",]{0,2}[ \t]+(?!-)"""
    r"""|(?:ENV|ARG)[ \t]+(?P<variable>\w{1,200})[ \t]+)"""
)
_NAMED_VALUE = r"""\\?"([^"\n]*?)\\?"|b?'([^'\n]*)'|['"]?(?:(?:Bearer|Basic|[Tt]oken) )?([^\s,;&'"`]+)"""
# Commands and headers that take a secret with no name before it.
_UNNAMED_VALUE = (
    r"""(?:\bBearer|\b(?:wandb|swanlab|clearml|comet|hf|huggingface-cli)['", ]{1,4}"""
    r"""(?:auth['", ]{1,4})?login"""
    r"""(?:['", ]{1,4}--?[a-z-]{1,30}){0,4}|\bdocker['", ]{1,4}login\b[^\n]{0,200}?['" ]-p)['", ]{1,4}"""
    r"""(?![-$<]|[a-z]{1,12}\b)([^\s,;&'"`]{8,})"""
    r"""|(?<!\S)(?:-u|--user) +['"]?[^\s:]{1,100}:(?![$/])([^\s'"]{6,})"""
)
# A URL that was taken for a file's path has lost one of its slashes.
_URL_PARTS = (
    r"(?:://|\bhttps?:/(?!/))"
    r"""(?:(?P<user>[^\s/"]*|[^\s/:@"]*:(?!\d+/)[^\s@"]{1,200})@)?"""
    r"""(?P<host>[^\s/?#"'`]*)(?P<path>[^\s?#"'`]*)(?:\?(?P<query>[^\s#"'`)]+))?"""
)
# A private index may keep its token in the path: after /t/, or as a folder of random characters.
_PATH_TOKEN = (
    r"(?<=/t/)[\w-]*\d[\w-]*[A-Za-z][\w-]*(?=/)"
    r"|(?<=/)(?=[\w-]{0,60}?(?:\d[A-Za-z]+\d+[A-Za-z]|[a-z][A-Z]+[a-z]{1,2}[A-Z]|[A-Za-z]{8}\d{4}))"
    r"(?=[\w-]{0,60}?[A-Za-z0-9]{10})[\w-]{12,}(?![^/,)])"
)


def names_secret(name: str) -> bool:
    """Whether a variable, an option or a key of this name holds a secret."""
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]+", "_", name).lower()
    return bool(re.search(_SECRET_NAME, snake_case)) and not re.search(_HARMLESS_NAME, snake_case)


def may_name_secret(name: str) -> bool:
    """A wider test than `names_secret`, for a variable that can be left out at no cost."""
    return bool(re.search(_SECRET_HINT, name.lower()))


def is_secret(name: str, value: object) -> bool:
    """Whether `value` is a secret by its name. A switch such as `use_wandb=true` is not."""
    return isinstance(value, str) and names_secret(name) and not re.fullmatch(_HARMLESS_VALUE, value)


def holds_secret(text: str) -> bool:
    """Whether `redact` would hide any part of `text`."""
    return redact(text) != text


def redact(text: str) -> str:
    """Hide known tokens, values under telling names, and a URL's credentials, query and path token.

    Commits, hashes and public URLs stay, so a command in a fix can still be pasted.
    """
    pieces, shown_to = [], 0
    for start, end in sorted([*_shaped_spans(text), *_named_spans(text), *_url_spans(text)]):
        if start >= shown_to:
            pieces += [text[shown_to:start], HIDDEN]
        shown_to = max(shown_to, end)
    return "".join([*pieces, text[shown_to:]])


def redact_output(text: str) -> str:
    """`redact` for what another program printed, where 40 hex digits may be a key and not a commit."""
    return re.sub(_BARE_HEX_KEY, HIDDEN, redact(text))


def hide_private_urls(text: str) -> str:
    """`redact` for an installer's output. A private index may keep its token in any part of its URL."""

    def shown(url: re.Match[str]) -> str:
        return re.sub(r"://[^/]*@", "://", url[0]).partition("?")[0] if url[1] in PUBLIC_HOSTS else "<URL>"

    return redact(re.sub(r"""\b(?:https?|file)://(?:[^/\s"]*@)?([^/\s`"')]*)[^\s`"')]*""", shown, text))


def _shaped_spans(text: str) -> Iterator[tuple[int, int]]:
    for token in re.finditer(_TOKEN_SHAPE, text):
        yield token.span()
    for value in re.finditer(_UNNAMED_VALUE, text):
        yield value.span(value.lastindex or 0)


def _named_spans(text: str) -> Iterator[tuple[int, int]]:
    hidden_to = 0
    for label in re.finditer(_NAME_BEFORE_VALUE, text):
        name = label["name"] or label["option"] or label["variable"]
        if label.end() < hidden_to or not names_secret(name):
            continue
        found = re.compile(_NAMED_VALUE).match(text, label.end())
        if found is None:
            continue
        group = found.lastindex or 0
        if not _is_harmless(name, label["sign"], found[group]):
            hidden_to = found.end(group)
            yield found.span(group)


def _is_harmless(name: str, sign: str | None, value: str) -> bool:
    if re.fullmatch(_HARMLESS_VALUE, value):
        return True
    if name == "key" and not re.match(r"[\w+/-]{8}", value):  # as in Hydra's `+key=value`
        return True
    is_word = re.fullmatch(r"[A-Z]?[a-z_.]+(?:\d+\.[a-z_.]*)*\W*", value)
    return sign == ":" and name.lower() in _ORDINARY_WORDS and bool(is_word)


def _url_spans(text: str) -> Iterator[tuple[int, int]]:
    if ":/" not in text:
        return
    for url in re.finditer(_URL_PARTS, text):
        if url["user"] and url["user"] != "git":  # git@ is every SSH remote's user
            yield url.span("user")
        if url["query"]:
            yield url.span("query")
        if url["host"] and url["host"] not in PUBLIC_HOSTS:
            for token in re.compile(_PATH_TOKEN).finditer(text, *url.span("path")):
                yield token.span()
        # One URL may follow another with only a comma between, as in a list of indexes.
        for user in re.compile(r"://([^\s/]+)@").finditer(text, *url.span("path")):
            yield user.span(1)


# ------------------------------------------------------------------------------------------------------------
# How a stage ends, and an error put in one line.


class Result(NamedTuple):
    status: Literal["passed", "failed", "skipped", "absent"]
    detail: str
    log: str = ""  # the end of what a failed stage printed


class Failed(Exception):
    """The stage saw something wrong. The message says what."""


class Skipped(Exception):
    """The stage cannot run here, which leaves a gap in the proof."""

    def __init__(self, reason: str, unproven: str) -> None:
        super().__init__(f"{reason}. Not proven: {unproven}.")


class Absent(Exception):
    """The stage is for a package that the stack does not hold, so there is nothing to prove."""


def root_cause(error: BaseException) -> str:
    """Lazy modules wrap the error that matters in one or two that only say "could not import"."""
    while error.__cause__ is not None:
        error = error.__cause__
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    return f"{type(error).__name__}: {shorten(str(error))}{place(frames[::-1])}"


def cause_of_death(code: int | None, timeout: float, stack: str, output: str) -> str:
    if code is None:
        cause = f"No result after {timeout:g} s"
    elif code == -signal.SIGKILL:
        cause = "Killed by SIGKILL, which usually means that the machine or container ran out of RAM"
    elif code < 0:
        cause = f"Ended by signal {-code}, {signal.strsignal(-code)}"
    else:
        cause = f"Exited with code {code} before it had a result"
    cause += place(re.findall(r'File "(.*)", line (\d+)', stack))
    return f"{cause}. Its last output: {last_line(output)}" if output.strip() else f"{cause}."


def place(frames: Sequence[tuple[str, object]]) -> str:
    """The innermost line of an installed package, and the line of another package that led to it."""
    lines: dict[str, str] = {}
    for file, number in frames:
        _, in_package, path = file.rpartition("-packages/")
        if in_package:
            lines.setdefault(path.partition("/")[0], f"{path}:{number}")
    return f" (at {', from '.join(list(lines.values())[:2])})" if lines else ""


def last_line(output: str) -> str:
    return shorten("".join(output.strip().splitlines()[-1:]))


def shorten(message: str) -> str:
    line = without_secrets(" ".join(message.split())).rstrip(".")
    return line if len(line) <= 500 else line[:500] + "..."


def without_secrets(text: str) -> str:
    """The terminal's colour codes go first, since one may stand between a name and its value."""
    return redact_output(re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text))


# ------------------------------------------------------------------------------------------------------------
# What the stack holds, from its metadata alone.

# What a locked repository's training entry points import. `lock` fills it in.
REPOSITORY_MODULES: tuple[str, ...] = ()


def installed(distribution: str) -> str | None:
    for spelling in (distribution, distribution.replace("-", "_")):  # Python 3.8 tells them apart
        with contextlib.suppress(metadata.PackageNotFoundError):
            return metadata.version(spelling)
    return None


def release(distribution: str) -> tuple[int, ...]:
    """Its major and minor, or () if it is not installed."""
    return tuple(int(part) for part in re.findall(r"\d+", installed(distribution) or "")[:2])


def needs(distribution: str) -> str:
    """Its name and version, for the stage's detail."""
    if not installed(distribution):
        raise Absent(f"{distribution} is not installed.")
    return f"{distribution} {installed(distribution)}"


def trains_with_trl() -> bool:
    """A stack with another trainer may hold a TRL from before GRPO, as verl does for its value head."""
    return release("trl") >= (0, 14)


def needs_trl() -> None:
    if trains_with_trl():
        return
    if installed("verl"):
        raise Absent("This stack trains with verl, and the step is TRL's.")
    if installed("trl") and not REPOSITORY_MODULES:
        raise Failed(f"TRL {installed('trl')} has no GRPO, which came in 0.14.")
    if not installed("torch"):
        raise Failed("Neither TRL nor verl is installed, nor torch for another trainer.")
    raise Skipped("The steps are written for TRL 0.14+ and verl, and this stack has neither", "a GRPO step")


# ------------------------------------------------------------------------------------------------------------
# The model that the steps train: a tiny random one, or that of --model. Stage: model.

MODEL_VARIABLE = "ENVCHECK_VERIFY_MODEL"
WEIGHTS = ("config.json", "generation_config.json", "*.safetensors", "pytorch_model*.bin", "*.index.json")
CHATML = (
    "{% for turn in messages %}<|im_start|>{{ turn['role'] }}\n{{ turn['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def check_model() -> str:
    """The only stage that may use the network. It returns the model's folder."""
    given = os.environ[MODEL_VARIABLE]
    folder = given if Path(given).is_absolute() else download(given)
    if not Path(folder, "config.json").is_file():
        raise Failed(f"{given} has no config.json, so it is not a transformers model.")
    return folder


def download(name: str) -> str:
    from huggingface_hub import snapshot_download

    unwanted = ["*/*", "training_args.bin"]  # ONNX exports and training logs can outweigh the model
    wanted = ["*.json", "*.txt", "*.model", "*.jinja", "*.safetensors"]
    folder = snapshot_download(name, allow_patterns=wanted, ignore_patterns=unwanted)
    if not any(Path(folder).glob("*.safetensors")):
        snapshot_download(name, allow_patterns=["pytorch_model*.bin"], ignore_patterns=unwanted)
    return str(folder)


def model_argument(given: str) -> str:
    """A folder as an absolute path, or a name on the Hub."""
    if given and Path(given).expanduser().is_dir():
        return str(Path(given).expanduser().resolve())
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", given):
        raise ValueError(given)
    return given


def save_policy() -> tuple[str, Any]:
    """A folder with the model, and its tokenizer. TRL, vLLM and verl all load the model again by its path."""
    folder, given = Path("model").resolve(), os.environ.get(MODEL_VARIABLE)
    tokenizer = real_tokenizer(given) if given else tiny_tokenizer()
    tokenizer.chat_template = getattr(tokenizer, "chat_template", None) or CHATML
    tokenizer.save_pretrained(folder)
    if given:
        for file in {file for pattern in WEIGHTS for file in Path(given).glob(pattern)}:
            (folder / file.name).symlink_to(file)
    else:
        save_tiny_model(folder, tokenizer)
    return str(folder), tokenizer


def load_policy(folder: str) -> Any:
    """In float32, where one small update changes every tensor."""
    import torch
    from transformers import AutoModelForCausalLM

    keyword = "dtype" if release("transformers") >= (4, 56) else "torch_dtype"
    return AutoModelForCausalLM.from_pretrained(folder, **{keyword: torch.float32})


def real_tokenizer(folder: str) -> Any:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def tiny_tokenizer() -> Any:
    """Shaped like Qwen2's own, as which transformers 5 may load it again, and whose markers verl demands."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    tokens = ["<|endoftext|>", "<|im_end|>", "<|im_start|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokens += [f"<{index}>" for index in range(len(tokens), 320)]  # GPU kernels like a multiple of 64
    core = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges=[]))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(tokens[:3])
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token=tokens[0],
        eos_token=tokens[1],
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],  # generate() rejects the default token_type_ids
    )


def save_tiny_model(folder: Path, tokenizer: Any) -> None:
    from transformers import AutoModelForCausalLM, Qwen2Config, set_seed

    set_seed(0)
    config = Qwen2Config(
        vocab_size=len(tokenizer),
        hidden_size=256,  # heads of 128, which every attention backend of vLLM takes
        num_attention_heads=2,
        num_key_value_heads=1,
        intermediate_size=256,
        num_hidden_layers=2,
        max_position_embeddings=1024,  # TRL before 0.26 asks vLLM for 512 and the completion
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)


# ------------------------------------------------------------------------------------------------------------
# Which GPUs a stage may use.

REQUIRE_GPU_VARIABLE = "ENVCHECK_VERIFY_REQUIRE_GPU"
NVML_DRIVER_MISMATCH = 18  # NVML_ERROR_LIB_RM_VERSION_MISMATCH in nvml.h
# What the loader, torch and triton say when there is no driver, as while an image is being built.
NO_DRIVER = re.compile(r"libcuda\.so|libnvidia-ml\.so|Found no NVIDIA driver|\b0 active drivers")


def usable_gpus() -> list[str]:
    """The names of torch's GPUs. One that only the driver sees is a failure, not a reason to use the CPU."""
    import torch

    with warnings.catch_warnings(record=True) as complaints:  # torch gives its reason only as a warning
        warnings.simplefilter("always")
        available = not gpus_hidden() and torch.cuda.is_available()
    if available:
        return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    count = 0 if gpus_hidden() else driver_gpu_count()
    if not count:
        if os.environ.get(REQUIRE_GPU_VARIABLE):
            raise Failed(f"{why_no_gpu()}, and --require-gpu was given.")
        return []
    build = f"it was built for CUDA {torch.version.cuda}" if torch.version.cuda else "it has no CUDA support"
    reason = shorten(str(complaints[0].message)) if complaints else build
    raise Failed(
        f"torch {torch.__version__} can use no GPU, though the NVIDIA driver shows {count}: {reason}. "
        "To verify on the CPU instead, set CUDA_VISIBLE_DEVICES to an empty string."
    )


def needs_gpus(unproven: str) -> list[str]:
    names = usable_gpus()
    if not names:
        raise Skipped(why_no_gpu(), unproven)
    return names


def keep_gpus(count: int) -> None:
    """Hide all but the first few. It binds this process only until CUDA has started in it."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[:count])


def why_no_gpu() -> str:
    return "CUDA_VISIBLE_DEVICES hides every GPU" if gpus_hidden() else "No GPU was found"


def gpus_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")


def only_lacks_a_driver(error: BaseException) -> bool:
    return bool(NO_DRIVER.search(root_cause(error))) and not driver_gpu_count()


def driver_gpu_count() -> int:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return 0
    status, count = nvml.nvmlInitWithFlags(0), ctypes.c_uint(0)
    if status == NVML_DRIVER_MISMATCH:
        raise Failed(
            "The NVIDIA kernel module and its libraries differ in version. A reboot usually mends that."
        )
    if status == 0:
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    return count.value


# ------------------------------------------------------------------------------------------------------------
# Stage: imports.

# Distribution -> module, in dependency order so that the first failure is the deepest one.
# The big packages load lazily, so they are asked for the module that training needs.
KEY_MODULES = {
    "torch": "torch",
    "triton": "triton",
    "torchvision": "torchvision",
    "flash-attn": "flash_attn",
    "xformers": "xformers.ops",
    "bitsandbytes": "bitsandbytes",
    "datasets": "datasets",
    "accelerate": "accelerate",
    "deepspeed": "deepspeed",
    "transformers": "transformers.trainer",
    "peft": "peft",
    "liger-kernel": "liger_kernel.transformers",
    "vllm": "vllm.entrypoints.llm",
    "sgl-kernel": "sgl_kernel",
    "sglang-kernel": "sgl_kernel",
    "sglang": "sglang",
    "trl": "trl.trainer.grpo_trainer",
    "verl": "verl.trainer.main_ppo",
}


def check_imports() -> str:
    modules = {name: module for name, module in KEY_MODULES.items() if installed(name)}
    if not trains_with_trl():
        modules.pop("trl", None)
    if "verl" in modules and is_easyr1():
        modules["verl"] = "verl.trainer.main"
    labels = {f"{name} {installed(name)}": module for name, module in modules.items()}
    labels.update((module, module) for module in REPOSITORY_MODULES)
    if not labels:
        raise Skipped("No training package is installed, not even torch", "that a trainer imports")
    imported: list[str] = []
    unproven: list[str] = []
    for label, module in labels.items():
        (imported if imports_here(module, label) else unproven).append(label)
    detail = f"Imported {', '.join(imported)}."
    if unproven:
        detail += f" Not proven: {', '.join(unproven)}, which cannot be imported without a GPU driver."
    return detail


def is_easyr1() -> bool:
    """That fork installs under verl's name, with another entry point."""
    verl = importlib.util.find_spec("verl")
    folders = (verl and verl.submodule_search_locations) or ()
    return any(Path(folder, "trainer/main.py").is_file() for folder in folders)


def imports_here(module: str, label: str) -> bool:
    """False if all that it lacks is a GPU driver. Any other fault fails the stage."""
    try:
        importlib.import_module(module)
    except Exception as error:
        if only_lacks_a_driver(error):
            return False
        raise Failed(f"{label} does not import: {root_cause(error)}") from error
    return True


# ------------------------------------------------------------------------------------------------------------
# Inside a stage's process, whose working directory is its temporary folder.

SCRIPT_FILE, RESULT_FILE, OUTPUT_FILE, STACK_FILE = "verify.py", "result.json", "output.log", "stack.log"
LOG_BYTES = 200_000


def work(stage: Callable[[], str]) -> None:
    folder = Path.cwd()
    if os.getpgrp() == os.getpid() and "RANK" not in os.environ:  # a rank ends with its stage's group
        threading.Thread(target=end_with_parent, args=(os.dup(0), folder), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a library that asks a question must not wait for an answer
    gc.set_threshold(100_000)  # at the default, collecting takes a fifth of the time that the imports do
    with (folder / STACK_FILE).open("w") as stack:
        faulthandler.enable(stack, all_threads=False)
        faulthandler.register(signal.SIGTERM, stack, all_threads=False, chain=True)
        try:
            result = Result("passed", stage())
        except Skipped as reason:
            result = Result("skipped", str(reason))
        except Absent as reason:
            result = Result("absent", str(reason))
        except Failed as failure:
            if failure.__cause__:
                traceback.print_exception(None, failure.__cause__, failure.__cause__.__traceback__)
            result = Result("failed", str(failure))
        except Exception as error:
            traceback.print_exc()
            result = Result("failed", root_cause(error))
    (folder / RESULT_FILE).write_text(json.dumps(result))
    sys.stdout.flush()
    os._exit(0)  # a library's threads and exit handlers may never finish


def end_with_parent(lifeline: int, folder: Path) -> None:
    """Clean up after a parent that was killed before it could, which closes the pipe that it gave us."""
    os.read(lifeline, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # by our own id: never a group that someone else leads


def result_in(folder: Path, code: int | None, timeout: float, output: str) -> Result:
    """What work() left there, or why it left nothing."""
    with contextlib.suppress(ValueError):
        return Result(*json.loads(end_of(folder / RESULT_FILE)))
    return Result("failed", cause_of_death(code, timeout, end_of(folder / STACK_FILE), output))


def end_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - LOG_BYTES))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""


# ------------------------------------------------------------------------------------------------------------
# A stage as several ranks on this machine, as torchrun would start them.


def is_rank() -> bool:
    return "RANK" in os.environ


def across_ranks(stage: str, count: int) -> str:
    """Run the stage again in `count` processes. The first to fail decides, since the others then hang."""
    port, running, details = free_port(), {}, {}
    for rank in range(count):
        Path(f"rank-{rank}").mkdir()
        running[rank] = subprocess.Popen(
            [sys.executable, str(Path(SCRIPT_FILE).resolve()), "--work", stage],
            cwd=f"rank-{rank}",
            env={"OMP_NUM_THREADS": "1", **os.environ, **rank_variables(rank, count, port)},
            stdin=subprocess.DEVNULL,
        )
    while running:
        time.sleep(0.1)
        for rank in [rank for rank in running if running[rank].poll() is not None]:
            result = result_in(Path(f"rank-{rank}"), running.pop(rank).poll(), 0, end_of(Path(OUTPUT_FILE)))
            if result.status != "passed":
                raise Failed(f"Rank {rank} of {count}: {result.detail}")
            details[rank] = result.detail
    return details[0]


def become_the_only_rank() -> None:
    os.environ.update(rank_variables(0, 1, free_port()))


def rank_variables(rank: int, count: int, port: int) -> dict[str, str]:
    numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    variables = {name: str(number) for name, number in numbers.items()}
    return {**variables, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


# ------------------------------------------------------------------------------------------------------------
# Stages: cuda, flash-attn and all-reduce.

HALF_TOLERANCE = 0.02  # float16 against float32, on values of about 1


def check_cuda() -> str:
    import torch

    names = needs_gpus(f"torch {torch.__version__} on your GPU and driver")

    def multiply(device: str) -> None:
        matrix = torch.arange(64.0).reshape(8, 8)
        on_gpu = matrix.to(device)
        # cuBLAS has kernels for more GPUs than torch has, so one of torch's own runs too.
        agree("A matrix product", on_gpu @ on_gpu + 1, matrix @ matrix + 1, 0)

    return f"torch {torch.__version__} ran a kernel on each GPU: {on_each(dict(enumerate(names)), multiply)}."


def on_each(gpus: dict[int, str], kernel: Callable[[str], None]) -> str:
    """Run it on every GPU, and name them."""
    import torch

    for index, name in gpus.items():
        try:
            with torch.cuda.device(index):
                kernel(f"cuda:{index}")
        except Failed as failure:
            raise Failed(f"GPU {index} ({name}): {failure}") from None
        except Exception as error:
            raise Failed(f"GPU {index} ({name}) cannot run the kernel: {root_cause(error)}") from error
    return " + ".join(f"{count}x{name}" for name, count in Counter(gpus.values()).items())


def agree(what: str, got: Any, expected: Any, tolerance: float) -> None:
    got, expected = got.detach().float().cpu(), expected.detach()
    if not got.allclose(expected, rtol=tolerance, atol=tolerance):
        raise Failed(f"{what} is off by {float((got - expected).abs().max()):.3g} from the CPU's.")


def check_flash_attn() -> str:
    label = needs("flash-attn")
    names = needs_gpus("flash-attn's kernels")

    import torch

    able = {
        index: name for index, name in enumerate(names) if torch.cuda.get_device_capability(index)[0] >= 8
    }
    if not able:
        raise Skipped(f"{label} needs Ampere or later, not a {names[0]}", "flash-attn's kernels")
    return f"{label} matched SDPA, forward and backward, on {on_each(able, compare_attention)}."


def compare_attention(device: str) -> None:
    import torch
    from flash_attn import flash_attn_func, flash_attn_varlen_func

    torch.manual_seed(0)
    batch, length = 2, 128
    *inputs, upstream = torch.randn(4, batch, length, 2, 64).half()  # flash-attn's order: heads after tokens

    def sdpa(*tensors: Any) -> Any:
        by_head = (tensor.transpose(1, 2) for tensor in tensors)
        return torch.nn.functional.scaled_dot_product_attention(*by_head, is_causal=True).transpose(1, 2)

    def padded(*tensors: Any) -> Any:
        return flash_attn_func(*tensors, causal=True)

    def packed(*tensors: Any) -> Any:
        starts = torch.arange(batch + 1, dtype=torch.int32, device=device) * length
        flat = (tensor.flatten(0, 1) for tensor in tensors)
        return flash_attn_varlen_func(*flat, starts, starts, length, length, causal=True).view_as(upstream)

    def outputs(attention: Callable[..., Any], *placement: Any) -> list[Any]:
        tensors = [tensor.to(*placement).detach().requires_grad_() for tensor in inputs]
        output = attention(*tensors)
        return [output, *torch.autograd.grad(output, tensors, upstream.to(*placement))]

    expected = outputs(sdpa, torch.float32)
    parts = ("output", "query gradient", "key gradient", "value gradient")
    for attention in (padded, packed):
        for part, got, wanted in zip(parts, outputs(attention, device), expected):
            agree(f"The {part} of {attention.__name__} attention", got, wanted, HALF_TOLERANCE)


def check_all_reduce() -> str:
    gpus = usable_gpus()
    if is_rank():
        return sum_over_ranks(bool(gpus))
    detail = across_ranks("all-reduce", len(gpus) or 2)
    return detail if gpus else f"{detail} Not proven: NCCL between GPUs."


def sum_over_ranks(on_gpu: bool) -> str:
    import torch

    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if on_gpu:
        torch.cuda.set_device(rank)
    # Broken peer-to-peer access shows as a hang, which torch's watchdog ends after this long.
    torch.distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=timedelta(seconds=180))
    # 16 MB, since NCCL sends small messages by another protocol than gradients.
    values = torch.full((2**22,), rank + 1.0, device="cuda" if on_gpu else "cpu")
    torch.distributed.all_reduce(values)
    agree("The sum over ranks", values, torch.full((2**22,), count * (count + 1) / 2), 0)
    torch.distributed.barrier()  # a rank that leaves early breaks the others' connections
    if on_gpu and count == 1:
        return "NCCL started and summed 16 MB on the only GPU."
    return f"{count} ranks summed 16 MB with {'NCCL, one on each GPU' if on_gpu else 'gloo on the CPU'}."


# ------------------------------------------------------------------------------------------------------------
# The task, and the signs that a step really learned from it.
#
# No one sign is enough. A healthy first loss is about 0, weight decay moves tensors that have no gradient,
# and warm-up leaves tensors that have one where they are.

PROMPTS = ("2 + 2 =", "Once upon a time", "A poem about", "My favourite")
GENERATIONS = 4
COMPLETION_TOKENS = 8


def score_letters(completions: list[str]) -> list[float]:
    return [sum(text.encode()) % 997 / 997 for text in completions]


def require_varied(rewards: Iterable[tuple[str, float]]) -> None:
    """GRPO compares the completions of one prompt, so a spread between prompts teaches it nothing."""
    distinct = set(rewards)
    if len(distinct) == len({prompt for prompt, _ in distinct}):
        raise Failed("Rewards did not vary between the completions of any prompt, so nothing was learned.")


def require_gradients(loss: float, norms: dict[str, float]) -> None:
    if not math.isfinite(loss):
        raise Failed(f"The loss was {loss}.")
    require_none("got no gradient", {name: not norm for name, norm in norms.items()})
    require_none(
        "got a gradient that is not finite", {name: not math.isfinite(norms[name]) for name in norms}
    )


def require_changed(before: dict[str, Any], after: dict[str, Any]) -> None:
    require_none("are no longer finite", {name: not after[name].isfinite().all() for name in before})
    require_none("did not change", {name: before[name].equal(after[name]) for name in before})


def require_none(fault: str, tensors: dict[str, bool]) -> None:
    names = [name for name in tensors if tensors[name]]
    if names:
        raise Failed(f"{len(names)} of {len(tensors)} trainable tensors {fault}, such as {names[0]}.")


def trainable(model: Any) -> dict[str, Any]:
    """Without a mixture's experts, since a few tokens do not reach them all."""
    named = model.named_parameters()
    return {name: tensor for name, tensor in named if tensor.requires_grad and ".experts." not in name}


# ------------------------------------------------------------------------------------------------------------
# Stages: grpo-step, lora-step and zero3-step.

# No optimizer is named, so Trainer's own is used and DeepSpeed compiles nothing.
ZERO3 = {
    "zero_optimization": {
        "stage": 3,
        "stage3_param_persistence_threshold": 0,
        "reduce_bucket_size": 1_000_000,  # the default is a buffer of 2 GB
    },
    "train_batch_size": "auto",
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
    "gradient_clipping": "auto",
}


def check_grpo_step() -> str:
    needs_trl()
    keep_gpus(1)  # outside a launcher, Trainer wraps the model in DataParallel if it sees several
    return train_with_trl(save_policy())


def check_lora_step() -> str:
    label = needs("peft")
    needs_trl()
    keep_gpus(1)

    from peft import LoraConfig

    # By default B starts at zero, and then A gets no gradient in the first step.
    adapter = LoraConfig(task_type="CAUSAL_LM", r=8, target_modules="all-linear", init_lora_weights=False)
    return f"With LoRA from {label}, {train_with_trl(save_policy(), adapter=adapter)}"


def check_zero3_step() -> str:
    label = needs("deepspeed")
    needs_trl()
    keep_gpus(2)
    gpus = usable_gpus()
    if not is_rank():
        if len(gpus) > 1:
            return across_ranks("zero3-step", len(gpus))
        become_the_only_rank()
    if not gpus:
        use_deepspeed_on_the_cpu()
    ranks, policy = os.environ["WORLD_SIZE"], save_policy()

    import deepspeed

    set_nccl_as_accelerate_does()
    deepspeed.init_distributed()  # or on the CPU it counts one rank while the model loads
    detail = train_with_trl(policy, deepspeed=ZERO3)
    if ranks == "1":
        gap = "" if gpus else " Not proven: ZeRO-3 sharding over GPUs."
        return f"Under ZeRO-3 from {label} with one rank, {detail}{gap}"
    return f"Under ZeRO-3 from {label} with {ranks} ranks, {detail}"


def use_deepspeed_on_the_cpu() -> None:
    # Its collectives are wrapped in torch.compile, and its shared-memory operator takes minutes of C++.
    # Neither is used on a GPU, and without them it calls gloo.
    os.environ.update(DS_ACCELERATOR="cpu", TORCH_COMPILE_DISABLE="1", TORCHDYNAMO_DISABLE="1")
    backend = importlib.import_module("deepspeed.comm.torch")  # as an attribute, that name is torch itself
    vars(backend)["build_shm_op"] = lambda: None


def set_nccl_as_accelerate_does() -> None:
    """Beside several RTX 40 cards on an old driver, accelerate demands what only its launcher sets."""
    from accelerate.utils import check_cuda_p2p_ib_support

    if not check_cuda_p2p_ib_support():
        os.environ.update(NCCL_P2P_DISABLE="1", NCCL_IB_DISABLE="1")


def train_with_trl(
    policy: tuple[str, Any],
    score: Callable[[list[str]], list[float]] = score_letters,
    adapter: Any = None,
    **options: Any,
) -> str:
    """Run GRPOTrainer, with `options` over the GRPOConfig below, and check that it learned."""
    gpus = usable_gpus()
    set_nccl_as_accelerate_does()

    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    rewards: list[tuple[str, float]] = []

    def reward(prompts: list[str], completions: list[str], **_: Any) -> list[float]:
        scores = score(completions)
        rewards.extend(zip(prompts, scores))
        return scores

    # Only fields that every TRL from 0.14 on accepts.
    settings = {
        "output_dir": "output",
        "max_steps": 1,
        "per_device_train_batch_size": GENERATIONS,
        "gradient_accumulation_steps": 1,
        "num_generations": GENERATIONS,
        "max_completion_length": COMPLETION_TOKENS,
        "learning_rate": 1e-3,
        "use_cpu": not gpus,
        "bf16": False,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,  # it would report a NaN loss as 0
        "save_strategy": "no",
        "report_to": "none",
    }
    config = GRPOConfig(**{**settings, **options})  # first, or ZeRO-3 does not shard the model as it loads
    folder, tokenizer = policy
    trainer = GRPOTrainer(
        model=load_policy(folder),
        reward_funcs=reward,
        args=config,
        train_dataset=Dataset.from_dict({"prompt": list(PROMPTS)}),
        processing_class=tokenizer,
        peft_config=adapter,
    )
    tensors = trainable(trainer.model)
    before, norms = values_of(tensors), watch_gradients(tensors)
    loss = trainer.train().training_loss
    after = values_of(tensors)

    require_varied(rewards)
    require_gradients(loss, norms)
    require_changed(before, after)
    if adapter and not all("lora_" in name for name in tensors):
        raise Failed("Tensors outside the LoRA adapter were trained.")
    if "deepspeed" in options and not all(map(is_sharded, tensors.values())):
        raise Failed("DeepSpeed did not shard the model, so ZeRO-3 was not in use.")
    steps = "a GRPO step" if config.max_steps == 1 else f"{config.max_steps} GRPO steps"
    return (
        f"TRL {installed('trl')} took {steps} on {gpus[0] if gpus else 'the CPU'}: rewards varied, "
        f"the loss was finite, and all {len(tensors)} trainable tensors got a gradient and changed."
    )


def watch_gradients(tensors: dict[str, Any]) -> dict[str, float]:
    """Each tensor's gradient norms, summed as they come. Trainer clears a gradient before it returns."""
    norms = dict.fromkeys(tensors, 0.0)
    for name, tensor in tensors.items():
        tensor.register_hook(lambda grad, name=name: norms.update({name: norms[name] + float(grad.norm())}))
    return norms


def values_of(tensors: dict[str, Any]) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        if any(map(is_sharded, tensors.values())):
            import deepspeed

            stack.enter_context(deepspeed.zero.GatheredParameters(list(tensors.values())))
        return {name: tensor.detach().cpu().clone() for name, tensor in tensors.items()}


def is_sharded(tensor: Any) -> bool:
    return hasattr(tensor, "ds_id")


# ------------------------------------------------------------------------------------------------------------
# Patches for this process and all that it starts: those that do without a GPU, and one for verl.

PATCH_FILES: dict[str, str] = {
    'envcheck_on_cpu/__init__.py': (
        '"""Patches that let torch, vLLM, Ray and verl run without a GPU, from their CUDA wheels.\n'
        '\n'
        '`verify` and `rehearse` copy this package beside the environment under test, and import it in each of its\n'
        'processes. So it keeps to the standard library of Python 3.9, and imports nothing else of envcheck.\n'
        '"""\n'
    ),
    'envcheck_on_cpu/collectives.py': (
        '"""Process groups, data parallelism and FSDP on the CPU, through gloo."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'import inspect\n'
        'from contextlib import nullcontext\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.patching import after_import, instead_of\n'
        '\n'
        '\n'
        '@after_import("torch.distributed.distributed_c10d", tested="torch 2.5 to 2.14")\n'
        'def _use_gloo(c10d: Any) -> None:\n'
        '    @instead_of(c10d, "init_process_group")\n'
        '    def init(original: Any, backend: Any = None, *args: Any, **kwargs: Any) -> Any:\n'
        '        kwargs.pop("device_id", None)\n'
        '        return original("gloo", *args, **kwargs)\n'
        '\n'
        '    @instead_of(c10d, "new_group")\n'
        '    def new_group(original: Any, *args: Any, **kwargs: Any) -> Any:\n'
        '        kwargs.pop("backend", None)\n'
        '        return original(*args, **kwargs)\n'
        '\n'
        '    @instead_of(c10d, "all_gather")\n'
        '    def all_gather(original: Any, tensor_list: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:\n'
        '        """NCCL counts only the elements, and gloo wants one shape."""\n'
        '        shaped = [one.view(1) if one.ndim == 0 else one for one in (*tensor_list, tensor)]\n'
        '        return original(shaped[:-1], shaped[-1], *args, **kwargs)\n'
        '\n'
        '    @instead_of(c10d, "all_gather_into_tensor", "all_gather_single")\n'
        '    def all_gather_into_one(\n'
        '        original: Any, output_tensor: Any, input_tensor: Any, *args: Any, **kwargs: Any\n'
        '    ) -> Any:\n'
        '        """NCCL stacks the parts too, and gloo only joins them."""\n'
        '        if output_tensor.ndim > input_tensor.ndim:\n'
        '            output_tensor, input_tensor = output_tensor.view(-1), input_tensor.reshape(-1)\n'
        '        return original(output_tensor, input_tensor, *args, **kwargs)\n'
        '\n'
        '    @instead_of(c10d, "barrier")\n'
        '    def barrier(original: Any, *args: Any, device_ids: Any = None, **kwargs: Any) -> Any:\n'
        '        return original(*args, **kwargs)\n'
        '\n'
        '\n'
        '@after_import("torch.distributed.distributed_c10d", tested="torch 2.7 and 2.14")\n'
        'def _what_only_nccl_has(c10d: Any) -> None:\n'
        '    """Each of these ends before it returns, and gives its finished work to a caller that wants to wait."""\n'
        '\n'
        '    @instead_of(c10d, "all_reduce", "reduce", "reduce_scatter_tensor")\n'
        '    def average(original: Any, *args: Any, **kwargs: Any) -> Any:\n'
        '        """Before torch 2.8 gloo refuses to average, or sums instead."""\n'
        '        given = inspect.signature(original).bind(*args, **kwargs).arguments\n'
        '        if "op" not in given or given["op"] != c10d.ReduceOp.AVG:\n'
        '            return original(*args, **kwargs)\n'
        '        work = original(**{**given, "op": c10d.ReduceOp.SUM})\n'
        '        if work:\n'
        '            work.wait()\n'
        '        result = next(iter(given.values())).detach()\n'
        '        result.copy_(result / abs(c10d.get_world_size(given.get("group"))))  # -1 outside the group\n'
        '        return work\n'
        '\n'
        '    @instead_of(c10d, "reduce_scatter")\n'
        '    def reduce_scatter(\n'
        '        _: Any,\n'
        '        output: Any,\n'
        '        input_list: Any,\n'
        '        op: Any = c10d.ReduceOp.SUM,\n'
        '        group: Any = None,\n'
        '        async_op: bool = False,\n'
        '    ) -> Any:\n'
        '        whole = _joined(input_list)\n'
        '        work = c10d.all_reduce(whole, op, group, async_op=True)\n'
        '        work.wait()\n'
        '        mine = whole.split(_sizes(input_list))[c10d.get_rank(group)]\n'
        '        output.detach().copy_(mine.view_as(output))\n'
        '        return work if async_op else None\n'
        '\n'
        '    @instead_of(c10d, "all_to_all")\n'
        '    def all_to_all(\n'
        '        _: Any, output_tensor_list: Any, input_tensor_list: Any, group: Any = None, async_op: bool = False\n'
        '    ) -> Any:\n'
        '        whole, sizes = _joined(output_tensor_list), _sizes(output_tensor_list)\n'
        '        work = c10d.all_to_all_single(\n'
        '            whole, _joined(input_tensor_list), sizes, _sizes(input_tensor_list), group, async_op=True\n'
        '        )\n'
        '        work.wait()\n'
        '        for output, part in zip(output_tensor_list, whole.split(sizes)):\n'
        '            output.detach().copy_(part.view_as(output))\n'
        '        return work if async_op else None\n'
        '\n'
        '\n'
        'def _joined(tensors: Any) -> Any:\n'
        '    import torch\n'
        '\n'
        '    return torch.cat([one.detach().reshape(-1) for one in tensors])\n'
        '\n'
        '\n'
        'def _sizes(tensors: Any) -> list[int]:\n'
        '    return [one.numel() for one in tensors]\n'
        '\n'
        '\n'
        '@after_import("torch.nn.parallel.distributed", tested="torch 2.5 to 2.14")\n'
        'def _ddp_without_devices(module: Any) -> None:\n'
        '    @instead_of(module.DistributedDataParallel, "__init__")\n'
        '    def init(original: Any, ddp: Any, module: Any, *_: Any, **kwargs: Any) -> None:\n'
        '        original(ddp, module, **{**kwargs, "device_ids": None, "output_device": None})\n'
        '\n'
        '\n'
        '@after_import("torch.distributed.fsdp._init_utils", tested="torch 2.5 to 2.14")\n'
        'def _fsdp_without_devices(module: Any) -> None:\n'
        '    instead_of(module, "_check_module_states_for_sync_module_states")(lambda *_, **__: None)\n'
        '\n'
        '\n'
        '@after_import("torch.distributed.fsdp._flat_param", tested="torch 2.5 to 2.14")\n'
        'def _fsdp_without_offloading(module: Any) -> None:\n'
        '    # Moving a shard from the CPU to the CPU would free its own storage.\n'
        '\n'
        '    instead_of(module.FlatParamHandle, "to_cpu")(lambda *_: nullcontext())\n'
        '\n'
        '\n'
        '@after_import("torch.distributed.fsdp.fully_sharded_data_parallel", tested="torch 2.5 to 2.14")\n'
        'def _fsdp_in_float32(module: Any) -> None:\n'
        '    @instead_of(module.FullyShardedDataParallel, "__init__")\n'
        '    def init(original: Any, *args: Any, **kwargs: Any) -> None:\n'
        '        import torch\n'
        '\n'
        '        original(*args, **{**kwargs, "device_id": torch.device("cpu"), "mixed_precision": None})\n'
        '\n'
        '\n'
        '@after_import("torch.distributed.device_mesh", tested="torch 2.5 to 2.14")\n'
        'def _mesh_of_cpus(module: Any) -> None:\n'
        '    @instead_of(module, "init_device_mesh")\n'
        '    def init(original: Any, device_type: str, *args: Any, **kwargs: Any) -> Any:\n'
        '        return original("cpu", *args, **kwargs)\n'
    ),
    'envcheck_on_cpu/flash_attention.py': (
        '"""flash-attn\'s kernels in plain torch. The real package is imported all the same, so a bad build shows."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'import importlib\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.patching import after_import, instead_of, is_installed\n'
        '\n'
        '_TESTED = "a stand-in with the interface of flash-attn 2.8"\n'
        '\n'
        '\n'
        '@after_import("flash_attn.flash_attn_interface", tested=_TESTED)\n'
        'def _attention_in_torch(module: Any) -> None:\n'
        '    import torch\n'
        '\n'
        '    def attend(query: Any, key: Any, value: Any, options: dict[str, Any]) -> Any:\n'
        '        """Each is [..., tokens, heads, size]."""\n'
        '        groups = query.shape[-2] // key.shape[-2]\n'
        '        parts = (query, key.repeat_interleave(groups, -2), value.repeat_interleave(groups, -2))\n'
        '        return torch.nn.functional.scaled_dot_product_attention(\n'
        '            *(part.transpose(-2, -3) for part in parts),\n'
        '            is_causal=bool(options.get("causal")) and query.shape[-3] > 1,\n'
        '            scale=options.get("softmax_scale"),\n'
        '        ).transpose(-2, -3)\n'
        '\n'
        '    @instead_of(module, "flash_attn_func")\n'
        '    def padded(_: Any, q: Any, k: Any, v: Any, *__: Any, **options: Any) -> Any:\n'
        '        return attend(q, k, v, options)\n'
        '\n'
        '    @instead_of(module, "flash_attn_varlen_func")\n'
        '    def packed(\n'
        '        _: Any, q: Any, k: Any, v: Any, cu_seqlens_q: Any, cu_seqlens_k: Any, *__: Any, **options: Any\n'
        '    ) -> Any:\n'
        '        queries, keys = cu_seqlens_q.diff().tolist(), cu_seqlens_k.diff().tolist()\n'
        '        rows = zip(q.split(queries), k.split(keys), v.split(keys))\n'
        '        return torch.cat([attend(*row, options) for row in rows])\n'
        '\n'
        '\n'
        '@after_import("transformers.modeling_utils", tested="transformers 4.52 to 5.27")\n'
        'def _models_attend_in_torch(module: Any) -> None:\n'
        '    """transformers refuses flash-attn where it sees no GPU. Where the package is missing, it still does."""\n'
        '\n'
        '    def can_stand_in() -> bool:\n'
        '        original = importlib.import_module\n'
        '        return is_installed("flash_attn") and bool(original("flash_attn"))\n'
        '\n'
        '    @instead_of(module.PreTrainedModel, "_check_and_adjust_attn_implementation")\n'
        '    def adjust(original: Any, model: Any, attn_implementation: Any, *args: Any, **kwargs: Any) -> Any:\n'
        '        if attn_implementation == "flash_attention_2" and can_stand_in():\n'
        '            attn_implementation = None\n'
        '        return original(model, attn_implementation, *args, **kwargs)\n'
        '\n'
        '    @instead_of(module.PreTrainedModel, "_check_and_enable_flash_attn_2")  # up to 4.53\n'
        '    def enable(original: Any, model_class: Any, config: Any, *args: Any, **kwargs: Any) -> Any:\n'
        '        if not can_stand_in():\n'
        '            return original(model_class, config, *args, **kwargs)\n'
        '        config._attn_implementation = "eager"\n'
        '        return config\n'
        '\n'
        '\n'
        '@after_import("flash_attn.ops.triton.cross_entropy", tested=_TESTED)\n'
        'def _cross_entropy_in_torch(module: Any) -> None:\n'
        '    @instead_of(module, "cross_entropy_loss")\n'
        '    def loss(_: Any, logits: Any, labels: Any, *__: Any, **___: Any) -> Any:\n'
        '        import torch\n'
        '\n'
        '        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")\n'
        '        return losses, torch.zeros_like(losses)\n'
    ),
    'envcheck_on_cpu/gpus.py': (
        '"""GPUs for the code that asks after them to place its work. Other libraries are told that there is none."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'import os\n'
        'from collections.abc import Callable\n'
        'from types import FrameType, SimpleNamespace\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.patching import after_import, caller, instead_of\n'
        '\n'
        '_NOTHING_TO_DO = (\n'
        '    "set_device", "synchronize", "empty_cache", "ipc_collect", "reset_peak_memory_stats",\n'
        '    "reset_max_memory_allocated", "set_per_process_memory_fraction", "set_rng_state", "current_stream",\n'
        ')  # fmt: skip\n'
        '_ZERO = (\n'
        '    "current_device", "memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved",\n'
        '    "utilization",\n'
        ')  # fmt: skip\n'
        '\n'
        '\n'
        'def is_verl(frame: FrameType) -> bool:\n'
        '    return str(frame.f_globals.get("__name__")).startswith("verl.")\n'
        '\n'
        '\n'
        'class Shown:\n'
        '    """The machine that is stood in for. A rehearsal puts the user\'s in its place."""\n'
        '\n'
        '    name = "NVIDIA H100 80GB HBM3"\n'
        '    memory_mib = 81559\n'
        '    capability = "9.0"\n'
        '    count: Callable[[], int] = lambda: 1\n'
        '    to: Callable[[FrameType], bool] = is_verl  # whether the code that asks is shown it\n'
        '\n'
        '\n'
        'def _first_uuid() -> str:\n'
        '    """TRL refuses a server on the trainer\'s own GPU. Under Slurm the two may be meant for different nodes."""\n'
        '    node = os.getpid() if "SLURM_JOB_ID" in os.environ else 0\n'
        '    return f"GPU-{node}-{os.environ.get(\'CUDA_VISIBLE_DEVICES\', \'0\').split(\',\')[0]}"\n'
        '\n'
        '\n'
        '@after_import("torch", tested="torch 2.5 to 2.14")\n'
        'def _stand_in_for_gpus(torch: Any) -> None:\n'
        '    major, minor = map(int, Shown.capability.split("."))\n'
        '    memory = Shown.memory_mib * 2**20\n'
        '    properties = SimpleNamespace(\n'
        '        name=Shown.name,\n'
        '        total_memory=memory,\n'
        '        major=major,\n'
        '        minor=minor,\n'
        '        multi_processor_count=108,\n'
        '        uuid=_first_uuid(),\n'
        '    )\n'
        '\n'
        '    # Without a sandbox, real GPUs would show.\n'
        '    instead_of(torch.cuda, "is_available")(lambda _: False)\n'
        '    instead_of(torch.cuda, "device_count")(lambda _: 0)\n'
        '\n'
        '    def answer(name: str, value: Any) -> None:\n'
        '        @instead_of(torch.cuda, name)\n'
        '        def if_shown(original: Any, *args: Any, **kwargs: Any) -> Any:\n'
        '            if not Shown.to(caller()):\n'
        '                return original(*args, **kwargs)\n'
        '            return value() if callable(value) else value\n'
        '\n'
        '    answer("is_available", lambda: Shown.count() > 0)\n'
        '    answer("device_count", Shown.count)\n'
        '    answer("is_bf16_supported", major >= 8)\n'
        '    answer("get_device_name", Shown.name)\n'
        '    answer("get_device_capability", (major, minor))\n'
        '    answer("get_device_properties", properties)\n'
        '    answer("mem_get_info", (memory, memory))\n'
        '    answer("memory_summary", "")\n'
        '    answer("memory_stats", {})\n'
        '    answer("get_rng_state", torch.get_rng_state)\n'
        '    instead_of(torch.cuda, *_NOTHING_TO_DO)(lambda *_, **__: None)\n'
        '    instead_of(torch.cuda, *_ZERO)(lambda *_, **__: 0)\n'
        '    accelerator = getattr(torch, "accelerator", None)  # from 2.6\n'
        '    instead_of(accelerator, "synchronize", "set_device_index", "empty_cache")(lambda *_: None)\n'
        '    instead_of(accelerator, "current_device_index")(lambda _: 0)\n'
        '    instead_of(torch.cuda.memory, "_set_allocator_settings")(lambda *_: None)\n'
        '    instead_of(torch.cuda.device, "__init__", "__enter__", "__exit__")(lambda *_, **__: None)\n'
        '    instead_of(torch.cuda.nvtx, "range_push", "range_pop")(lambda *_: 0)\n'
        '    instead_of(torch.autocast, "__init__", "__enter__", "__exit__")(lambda *_, **__: None)\n'
    ),
    'envcheck_on_cpu/patching.py': (
        '"""Change a library just after it is imported, without touching its files."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'import functools\n'
        'import importlib.util\n'
        'import inspect\n'
        'import sys\n'
        'import traceback\n'
        'from collections.abc import Callable\n'
        'from importlib.machinery import ModuleSpec\n'
        'from pathlib import Path\n'
        'from types import FrameType\n'
        'from typing import Any, TypeVar\n'
        '\n'
        'Patch = Callable[[Any], None]\n'
        'Replacement = TypeVar("Replacement", bound=Callable[..., Any])\n'
        '\n'
        '# It holds this package, and any other whose frames stand between a caller and what it calls.\n'
        'FOLDER = str(Path(__file__).parents[1])\n'
        'on_failure: list[Callable[[str], None]] = []  # each is told of a patch that could not be applied\n'
        '_waiting: dict[str, list[tuple[Patch, str]]] = {}\n'
        '\n'
        '\n'
        'def after_import(*modules: str, tested: str) -> Callable[[Patch], Patch]:\n'
        '    """Run the patch on each of these modules. `tested` names the releases on which it has really run."""\n'
        '\n'
        '    def register(patch: Patch) -> Patch:\n'
        '        for name in modules:\n'
        '            if name in sys.modules:\n'
        '                _apply(patch, tested, sys.modules[name])\n'
        '            else:\n'
        '                if not any(isinstance(finder, _Finder) for finder in sys.meta_path):\n'
        '                    sys.meta_path.insert(0, _Finder())\n'
        '                _waiting.setdefault(name, []).append((patch, tested))\n'
        '        return patch\n'
        '\n'
        '    return register\n'
        '\n'
        '\n'
        'def instead_of(owner: Any, *names: str) -> Callable[[Replacement], Replacement]:\n'
        '    """Replace those of these functions or methods that exist. The replacement is given the original first.\n'
        '\n'
        '    Hand on to it under the name `original`: that is how a failure inside it is told from one of ours.\n'
        '    """\n'
        '\n'
        '    def replace(replacement: Replacement) -> Replacement:\n'
        '        for name in names:\n'
        '            found = inspect.getattr_static(owner, name, None)\n'
        '            if isinstance(found, (classmethod, staticmethod)):\n'
        '                setattr(owner, name, type(found)(_joined(replacement, found.__func__)))\n'
        '            elif isinstance(found, property):\n'
        '                setattr(owner, name, property(_joined(replacement, found.fget), found.fset))\n'
        '            elif found is not None:\n'
        '                setattr(owner, name, _joined(replacement, found))\n'
        '        return replacement\n'
        '\n'
        '    return replace\n'
        '\n'
        '\n'
        'def caller() -> FrameType:\n'
        '    """The frame that called the patched function."""\n'
        '    frame = sys._getframe(1)\n'
        '    while frame.f_back and frame.f_code.co_filename.startswith(FOLDER):\n'
        '        frame = frame.f_back\n'
        '    return frame\n'
        '\n'
        '\n'
        'def is_installed(module: str) -> bool:\n'
        '    return module in sys.modules or importlib.util.find_spec(module) is not None\n'
        '\n'
        '\n'
        'def _joined(replacement: Callable[..., Any], original: Any) -> Callable[..., Any]:\n'
        '    @functools.wraps(original)\n'
        '    def patched(*args: Any, **kwargs: Any) -> Any:\n'
        '        return replacement(original, *args, **kwargs)\n'
        '\n'
        '    return patched\n'
        '\n'
        '\n'
        'def _apply(patch: Patch, tested: str, module: Any) -> None:\n'
        '    try:\n'
        '        patch(module)\n'
        '    except Exception as error:\n'
        '        traceback.print_exc()\n'
        '        why = f"envcheck could not patch {module.__name__} ({error!r}). That patch was tested on {tested}."\n'
        '        for tell in on_failure:\n'
        '            tell(why)\n'
        '\n'
        '\n'
        'class _Loader:\n'
        '    """Wraps a module\'s loader until the module runs."""\n'
        '\n'
        '    def __init__(self, original: Any) -> None:\n'
        '        self._original = original\n'
        '\n'
        '    def __getattr__(self, name: str) -> Any:\n'
        '        return getattr(self._original, name)\n'
        '\n'
        '    def exec_module(self, module: Any) -> None:\n'
        '        original = module.__loader__ = module.__spec__.loader = self._original\n'
        '        name = module.__spec__.name\n'
        '        original.exec_module(module)\n'
        '        # A lazy package has put another object in its place.\n'
        '        for patch, tested in _waiting.pop(name, ()):\n'
        '            _apply(patch, tested, sys.modules.get(name, module))\n'
        '\n'
        '\n'
        'class _Finder:\n'
        '    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:\n'
        '        if name not in _waiting:\n'
        '            return None\n'
        '        for finder in sys.meta_path:\n'
        '            is_other = not isinstance(finder, _Finder) and hasattr(finder, "find_spec")\n'
        '            spec = finder.find_spec(name, path, target) if is_other else None\n'
        '            if spec and spec.loader:\n'
        '                spec.loader = _Loader(spec.loader)  # type: ignore[assignment]\n'
        '                return spec\n'
        '        return None\n'
    ),
    'envcheck_on_cpu/ray_cluster.py': (
        '"""A small Ray on this machine, whose node claims the GPUs that are stood in for."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.gpus import Shown\n'
        'from envcheck_on_cpu.patching import after_import, instead_of\n'
        '\n'
        'VARIABLES = {\n'
        '    "RAY_ADDRESS": "local",\n'
        '    "RAY_USAGE_STATS_ENABLED": "0",\n'
        '    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",\n'
        '    # Or Ray looks for its own address by a route to a public DNS server.\n'
        '    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",\n'
        '    # Or it starts an idle worker for each CPU that the node claims.\n'
        '    "RAY_enable_worker_prestart": "0",\n'
        '    "RAY_prestart_worker_first_driver": "0",\n'
        '    # On a busy machine its workers would starve, and its parts give up on each other.\n'
        '    "RAY_worker_niceness": "0",\n'
        '    "RAY_worker_register_timeout_seconds": "600",\n'
        '    "RAY_agent_register_timeout_ms": "600000",\n'
        '    "RAY_raylet_start_wait_time_s": "300",\n'
        '    "RAY_memory_monitor_refresh_ms": "0",\n'
        '}\n'
        '_CPUS = 64  # verl reserves many that it does not use\n'
        '_OBJECT_STORE_BYTES = 300 * 2**20\n'
        '\n'
        '\n'
        '@after_import("ray._private.worker", tested="Ray 2.47 to 2.61")\n'
        'def _start_a_local_node(worker: Any) -> None:\n'
        '    @instead_of(worker, "init")\n'
        '    def init(original: Any, *_: Any, **given: Any) -> Any:\n'
        '        kept = {\n'
        '            key: given[key] for key in ("runtime_env", "namespace", "ignore_reinit_error") if key in given\n'
        '        }\n'
        '        return original(\n'
        '            "local",\n'
        '            num_cpus=_CPUS,\n'
        '            num_gpus=Shown.count(),\n'
        '            object_store_memory=_OBJECT_STORE_BYTES,\n'
        '            include_dashboard=False,\n'
        '            **kept,\n'
        '        )\n'
    ),
    'envcheck_on_cpu/start.py': (
        '"""Importing this puts the process on the CPU."""\n'
        '\n'
        'import os\n'
        '\n'
        'from envcheck_on_cpu import (\n'
        '    collectives,\n'
        '    flash_attention,\n'
        '    gpus,\n'
        '    ray_cluster,\n'
        '    tensors,\n'
        '    verl_workers,\n'
        '    vllm_batches,\n'
        '    vllm_engine,\n'
        '    vllm_weights,\n'
        ')\n'
        '\n'
        '# Importing these has registered their patches.\n'
        '_PATCHES = (\n'
        '    collectives,\n'
        '    flash_attention,\n'
        '    gpus,\n'
        '    ray_cluster,\n'
        '    tensors,\n'
        '    verl_workers,\n'
        '    vllm_batches,\n'
        '    vllm_engine,\n'
        '    vllm_weights,\n'
        ')\n'
        '\n'
        '# Set in each process, because scripts export their own values.\n'
        'os.environ.update(\n'
        '    {\n'
        '        "ACCELERATE_TORCH_DEVICE": "cpu",\n'
        '        "DS_ACCELERATOR": "cpu",\n'
        '        "GLOO_SOCKET_IFNAME": "lo",\n'
        '        # A tiny model gains little from threads, and on a busy login node they spin waiting for each other.\n'
        '        "MKL_NUM_THREADS": "1",\n'
        '        "OMP_NUM_THREADS": "1",\n'
        '        "TORCHDYNAMO_DISABLE": "1",\n'
        '        "TORCH_COMPILE_DISABLE": "1",\n'
        '        **ray_cluster.VARIABLES,\n'
        '        **vllm_engine.VARIABLES,\n'
        '    }\n'
        ')\n'
    ),
    'envcheck_on_cpu/tensors.py': (
        '"""Every tensor lies on the CPU, in float32 where half precision is asked for."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'import threading\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.patching import after_import, instead_of\n'
        '\n'
        '\n'
        '@after_import("torch", tested="torch 2.5 to 2.14")\n'
        'def _keep_tensors_on_the_cpu(torch: Any) -> None:\n'
        '    halves = (torch.float16, torch.bfloat16)\n'
        '    unmoved = (torch.Tensor.cuda, torch.Tensor.pin_memory)\n'
        '    halving = (torch.Tensor.half, torch.Tensor.bfloat16)\n'
        '    moving = (torch.Tensor.to, torch._C._nn._parse_to)\n'
        '\n'
        '    def for_the_cpu(value: Any) -> Any:\n'
        '        if isinstance(value, torch.dtype):\n'
        '            return torch.float32 if value in halves else value\n'
        '        is_gpu = isinstance(value, (str, torch.device)) and str(value).startswith("cuda")\n'
        '        return "cpu" if is_gpu or type(value) is int else value\n'
        '\n'
        '    class OnTheCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]\n'
        '        def __torch_function__(self, original: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:\n'
        '            if original in unmoved:\n'
        '                return args[0]\n'
        '            if original in halving:\n'
        '                return args[0].float()\n'
        '            if original in moving:\n'
        '                args = tuple(map(for_the_cpu, args))\n'
        '            if not kwargs:\n'
        '                return original(*args)\n'
        '            if original is not torch.frombuffer:\n'
        '                changed = {key: for_the_cpu(kwargs[key]) for key in ("device", "dtype") if key in kwargs}\n'
        '                kwargs = {**kwargs, **changed}\n'
        '            if kwargs.get("pin_memory"):\n'
        '                kwargs = {**kwargs, "pin_memory": False}\n'
        '            return original(*args, **kwargs)\n'
        '\n'
        '    OnTheCpu().__enter__()\n'
        '\n'
        "    # A mode holds for one thread, and Ray runs an actor's methods in another.\n"
        '    @instead_of(threading.Thread, "_bootstrap_inner")\n'
        '    def in_each_thread(original: Any, thread: Any) -> None:\n'
        '        with OnTheCpu():\n'
        '            original(thread)\n'
        '\n'
        '    @instead_of(torch, "set_default_device", "set_default_dtype")\n'
        '    def set_default(original: Any, value: Any) -> None:\n'
        '        original(for_the_cpu(value))\n'
        '\n'
        '    @instead_of(torch, "load")\n'
        '    def load(original: Any, file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:\n'
        '        return original(file, for_the_cpu(map_location) or "cpu", *args, **kwargs)\n'
    ),
    'envcheck_on_cpu/verl_sockets.py': (
        '"""verl sends weights through a socket whose name is the same for every job on a machine."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'import os\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.patching import after_import, instead_of\n'
        '\n'
        'TRANSFER = "verl.workers.rollout.vllm_rollout.bucketed_weight_transfer"\n'
        '\n'
        '\n'
        '@after_import(TRANSFER, tested="verl 0.7.1 and 0.9.1")\n'
        'def _keep_apart_from_other_jobs(module: Any) -> None:\n'
        '    def in_own_folder(original: Any, end: Any, zmq_handle: str, *args: Any, **kwargs: Any) -> None:\n'
        '        folder = os.environ.get("RAY_TMPDIR", "/tmp")\n'
        '        original(end, zmq_handle.replace("ipc:///tmp/", f"ipc://{folder}/"), *args, **kwargs)\n'
        '\n'
        '    for kind in (module.BucketedWeightSender, module.BucketedWeightReceiver):\n'
        '        instead_of(kind, "__init__")(in_own_folder)\n'
    ),
    'envcheck_on_cpu/verl_workers.py': (
        '"""verl\'s workers take their GPU paths, apart from those that no patch of torch can carry."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.patching import after_import, instead_of\n'
        'from envcheck_on_cpu.verl_sockets import TRANSFER\n'
        '\n'
        '_BUCKET_MB = 256  # of /dev/shm, where verl would take 2 GB\n'
        '\n'
        '\n'
        '@after_import("verl.utils.device", tested="verl 0.5 to 0.9.1")\n'
        'def _send_weights_through_shared_memory(device: Any) -> None:\n'
        '    instead_of(device, "is_support_ipc")(lambda _: False)\n'
        '\n'
        '\n'
        '@after_import(TRANSFER, tested="verl 0.7.1 and 0.9.1")\n'
        'def _use_a_small_bucket(module: Any) -> None:\n'
        '    @instead_of(module.BucketedWeightSender, "__init__")\n'
        '    def init(original: Any, sender: Any, *args: Any, **kwargs: Any) -> None:\n'
        '        original(sender, *args, **{**kwargs, "bucket_size_mb": _BUCKET_MB})\n'
    ),
    'envcheck_on_cpu/vllm_batches.py': (
        '"""From 0.35, vLLM\'s CPU runner lays out each batch with compiled kernels. These do the same in torch."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'from collections.abc import Iterator\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.patching import after_import, instead_of\n'
        '\n'
        "# They serve the cache and the positions, which attention does not read here, or narrow the sampler's choice.\n"
        '_LEFT_OUT = (\n'
        '    "gather_block_table_cpu", "compute_slot_mapping_cpu", "prepare_mrope_positions_cpu",\n'
        '    "apply_logit_bias_cpu", "cpu_topp_sampling", "cpu_topk_sampling", "cpu_topk_topp_sampling",\n'
        '    "cpu_topk_topp_exact",\n'
        ')  # fmt: skip\n'
        '\n'
        '\n'
        'def _requests(slots: Any, starts: Any) -> Iterator[tuple[int, int, int, int]]:\n'
        '    """For each request: its row in the batch, its slot in the runner\'s tables, and where its tokens lie."""\n'
        '    bounds = starts.tolist()\n'
        '    return ((row, slot, bounds[row], bounds[row + 1]) for row, slot in enumerate(slots.tolist()))\n'
        '\n'
        '\n'
        '@after_import("vllm._cpu_ops", tested="vLLM 0.35 and 0.36")\n'
        'def _lay_out_in_torch(ops: Any) -> None:\n'
        '    import torch\n'
        '\n'
        '    instead_of(ops, *_LEFT_OUT)(lambda *_, **__: None)\n'
        '    instead_of(ops, "get_prompt_logprobs_token_ids_cpu")(lambda _, count, *__: torch.zeros(count).long())\n'
        '\n'
        '    @instead_of(ops, "prepare_prefill_inputs_cpu")\n'
        '    def take_prompts(\n'
        '        _: Any, inputs: Any, __: Any, slots: Any, starts: Any, tokens: Any, prompts: Any, done: Any\n'
        '    ) -> None:\n'
        '        for _, slot, start, end in _requests(slots, starts):\n'
        '            if done[slot] < prompts[slot]:\n'
        '                inputs[start:end] = tokens[slot, done[slot] : done[slot] + end - start]\n'
        '\n'
        '    @instead_of(ops, "prepare_pos_seq_lens_cpu")\n'
        '    def number_tokens(_: Any, slots: Any, starts: Any, done: Any, positions: Any, lengths: Any) -> None:\n'
        '        lengths.zero_()\n'
        '        for row, slot, start, end in _requests(slots, starts):\n'
        '            positions[start:end] = done[slot] + torch.arange(end - start)\n'
        '            lengths[row] = done[slot] + end - start\n'
        '\n'
        '    @instead_of(ops, "combine_sampled_and_draft_tokens_cpu")\n'
        '    def take_sampled(\n'
        '        _: Any, inputs: Any, slots: Any, last: Any, starts: Any, lengths: Any, prompts: Any, *__: Any\n'
        '    ) -> Any:\n'
        '        for row, slot, _, end in _requests(slots, starts):\n'
        '            if lengths[row] > prompts[slot]:\n'
        '                inputs[end - 1] = last[slot]\n'
        '        return starts[1 : len(slots) + 1].long() - 1\n'
        '\n'
        '    @instead_of(ops, "gumbel_sample_cpu")\n'
        '    def sample(_: Any, logits: Any, slots: Any, temperatures: Any, *__: Any) -> Any:\n'
        '        noise = -torch.empty_like(logits).exponential_().log()\n'
        '        return (logits + noise * (temperatures[slots] > 0)[:, None]).argmax(-1)\n'
        '\n'
        '    @instead_of(ops, "post_update_cpu")\n'
        '    def keep_sampled(\n'
        '        _: Any, slots: Any, done: Any, last: Any, __: Any, sampled: Any, counts: Any, *rest: Any\n'
        '    ) -> None:\n'
        '        rejected, starts, tokens, totals = rest\n'
        '        for row, slot, start, end in _requests(slots, starts):\n'
        '            if counts[row]:\n'
        '                last[slot] = tokens[slot, totals[slot]] = sampled[row, 0]\n'
        '                totals[slot] += 1\n'
        '            done[slot] += end - start - rejected[row]\n'
    ),
    'envcheck_on_cpu/vllm_engine.py': (
        '"""The real vLLM engine on the CPU: its arguments, loader, scheduler, models and sampler, but no kernel.\n'
        '\n'
        'Each token attends to itself alone, which takes no cache. The text of a random model means nothing anyway.\n'
        '"""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'import inspect\n'
        'import os\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.patching import after_import, instead_of\n'
        'from envcheck_on_cpu.vllm_releases import TESTED\n'
        '\n'
        'VARIABLES = {\n'
        '    "VLLM_NO_USAGE_STATS": "1",\n'
        '    "VLLM_HOST_IP": "127.0.0.1",\n'
        '    "VLLM_CPU_OMP_THREADS_BIND": "nobind",\n'
        '    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",\n'
        '    "HUMMING_DISABLE_PARALLEL_BUILD": "1",  # or importing it starts two builds\n'
        '    "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",  # or loading a mixture of experts starts a long C++ build\n'
        '}\n'
        "# These choose among a GPU's kernels and engines.\n"
        '_FOR_GPUS = ("VLLM_ATTENTION_BACKEND", "VLLM_USE_V1", "VLLM_USE_V2_MODEL_RUNNER", "VLLM_BATCH_INVARIANT")\n'
        '# Nothing reads what the first two do. Layers look the others up as they are built, and never call them.\n'
        '_IDLE_KERNELS = (\n'
        '    "init_cpu_memory_env", "compute_slot_mapping_kernel_impl", "silu_and_mul", "mul_and_silu", "gelu_and_mul",\n'
        '    "gelu_tanh_and_mul", "gelu_new", "gelu_fast", "gelu_quick", "prepack_moe_weight",\n'
        ')  # fmt: skip\n'
        '\n'
        '\n'
        'def _nothing(*_: Any, **__: Any) -> None:\n'
        '    pass\n'
        '\n'
        '\n'
        '@after_import("vllm.envs", tested=TESTED)\n'
        'def _forget_choices_for_gpus(_: Any) -> None:\n'
        '    for name in _FOR_GPUS:\n'
        '        os.environ.pop(name, None)\n'
        '\n'
        '\n'
        '@after_import("vllm.platforms", tested=TESTED)\n'
        'def _choose_the_platform(platforms: Any) -> None:\n'
        '    qualified = f"{__package__}.vllm_platform.StandInPlatform"\n'
        '    platforms.resolve_current_platform_cls_qualname = lambda: qualified\n'
        '\n'
        '\n'
        '@after_import("vllm.triton_utils.importing", tested=TESTED)\n'
        'def _do_without_triton(importing: Any) -> None:\n'
        '    importing.HAS_TRITON = False\n'
        '    # In 0.10.2 its placeholder lacks names that kernels take as they are imported.\n'
        '    if placeholder := getattr(importing, "TritonLanguagePlaceholder", None):\n'
        '        placeholder.exp = placeholder.exp2 = placeholder.log = placeholder.log2 = None\n'
        '\n'
        '\n'
        '@after_import("vllm.model_executor.custom_op", tested=TESTED)\n'
        'def _compute_in_torch(module: Any) -> None:\n'
        '    instead_of(module.CustomOp, "dispatch_forward")(lambda _, layer, *__, **___: layer.forward_native)\n'
        '\n'
        '\n'
        '@after_import("vllm._custom_ops", "vllm._cpu_ops", tested=TESTED)\n'
        'def _leave_out_kernels(ops: Any) -> None:\n'
        '    import torch\n'
        '\n'
        '    instead_of(ops, "cpu_attn_get_scheduler_metadata")(_nothing)\n'
        "    # The experts' weights are loaded, and add nothing.\n"
        '    instead_of(ops, "cpu_fused_moe")(lambda _, hidden, *__, **___: torch.zeros_like(hidden))\n'
        '    for name in _IDLE_KERNELS:\n'
        '        setattr(torch.ops._C, name, _nothing)\n'
        '\n'
        '\n'
        '@after_import("vllm.utils.cpu_triton_utils", tested=TESTED)\n'
        'def _map_no_slots(module: Any) -> None:\n'
        '    module.compute_slot_mapping_kernel.func = _nothing\n'
        '\n'
        '\n'
        '@after_import("vllm.attention.layer", "vllm.model_executor.layers.attention.attention", tested=TESTED)\n'
        'def _attend_to_oneself(module: Any) -> None:\n'
        '    @instead_of(getattr(module, "Attention", None), "forward")\n'
        '    def forward(_: Any, layer: Any, query: Any, key: Any, value: Any, *__: Any, **___: Any) -> Any:\n'
        '        by_head = value.reshape(len(value), layer.num_kv_heads, -1)\n'
        '        return by_head.repeat_interleave(layer.num_heads // layer.num_kv_heads, 1).flatten(1)\n'
        '\n'
        '\n'
        '@after_import("vllm.v1.worker.cpu_worker", "vllm.worker.cpu_worker", tested=TESTED)\n'
        'def _act_as_a_gpu_worker(module: Any) -> None:\n'
        '    source = inspect.getsource(module)\n'
        '    if "init_cpu_threads_env" in source and "nobind" not in source:  # up to 0.11.0, "all" means that\n'
        '        os.environ["VLLM_CPU_OMP_THREADS_BIND"] = "all"\n'
        '\n'
        '    @instead_of(module.CPUWorker, "init_device")\n'
        '    def init_device(original: Any, worker: Any) -> None:\n'
        '        import torch\n'
        '\n'
        '        original(worker)\n'
        '        # verl reads the index, and relies on a copy when it moves a tensor there.\n'
        '        worker.device = torch.device("cpu", 0)\n'
        '\n'
        '    module.CPUWorker.sleep = module.CPUWorker.wake_up = module.CPUWorker._validate_triton = _nothing\n'
        '\n'
        '\n'
        '@after_import("vllm.worker.cpu_worker", tested="vLLM 0.8.5")\n'
        'def _drive_from_every_rank(module: Any) -> None:\n'
        '    """Each of a trainer\'s ranks drives its own engine, which only the CPU\'s worker refuses."""\n'
        '\n'
        '    @instead_of(module.CPUWorker, "__init__")\n'
        '    def init(original: Any, worker: Any, *args: Any, **kwargs: Any) -> None:\n'
        '        original(worker, *args, **{**kwargs, "rank": 0})\n'
        '        worker.rank = worker.parallel_config.rank = kwargs["rank"]\n'
        '\n'
        '\n'
        '@after_import("vllm.v1.worker.cpu_model_runner", tested=TESTED)\n'
        'def _skip_warming_up(module: Any) -> None:\n'
        '    instead_of(module.CPUModelRunner, "warming_up_model")(_nothing)\n'
        '\n'
        '\n'
        '@after_import("vllm.engine.llm_engine", tested=TESTED)\n'
        'def _stay_awake(module: Any) -> None:\n'
        '    instead_of(module.LLMEngine, "sleep", "wake_up")(_nothing)\n'
        '\n'
        '\n'
        '@after_import("vllm.model_executor.models.registry", tested=TESTED)\n'
        'def _inspect_models_here(registry: Any) -> None:\n'
        '    # It would start a process, to keep CUDA out of this one.\n'
        '    instead_of(registry, "_run_in_subprocess")(lambda _, function: function())\n'
    ),
    'envcheck_on_cpu/vllm_platform.py': (
        '"""vLLM\'s own CPU platform, for a wheel that was built for CUDA. vLLM imports this by its name."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'import os\n'
        'import sys\n'
        'from types import SimpleNamespace\n'
        'from typing import Any\n'
        '\n'
        'import torch\n'
        'from vllm.platforms.cpu import CpuPlatform\n'
        '\n'
        '_LEAST_CACHE_BYTES = 2**25\n'
        '\n'
        '\n'
        'class StandInPlatform(CpuPlatform):  # type: ignore[misc]\n'
        '    @classmethod\n'
        '    def import_kernels(cls) -> None:\n'
        '        pass\n'
        '\n'
        '    @classmethod\n'
        '    def uses_standalone_cpu_model_runner(cls) -> bool:\n'
        '        return True  # the one that needs no Triton\n'
        '\n'
        '    def is_sleep_mode_available(self) -> bool:\n'
        '        return True\n'
        '\n'
        '    @classmethod\n'
        '    def get_device_uuid(cls, device_id: Any = 0) -> str:\n'
        '        return "engine"\n'
        '\n'
        '    @classmethod\n'
        '    def check_and_update_config(cls, config: Any) -> None:\n'
        '        """A setting that only the CPU would refuse is switched off before the CPU\'s checks see it."""\n'
        '        cache, parallel, model = config.cache_config, config.parallel_config, config.model_config\n'
        '        cache.cache_dtype = "auto"\n'
        '        if model:\n'
        '            model.dtype, model.enforce_eager = torch.float32, True\n'
        "            model.enable_sleep_mode = False  # its allocator is CUDA's\n"
        '        executor, variables = parallel.distributed_executor_backend, dict(os.environ)\n'
        '        triton: Any = sys.modules.get("vllm.triton_utils", SimpleNamespace())\n'
        '        triton.HAS_TRITON = True  # from 0.35 it asks for a build of Triton for CPUs\n'
        '        super().check_and_update_config(config)\n'
        '        triton.HAS_TRITON = False\n'
        "        # It tunes its kernels through variables, which the trainer's process would be left with.\n"
        '        os.environ.clear()\n'
        '        os.environ.update(variables)\n'
        '        # It takes "mp" for every executor. A trainer\'s own has to stay, and one rank needs no process.\n'
        '        is_builtin = executor in (None, "mp", "uni", "ray") and parallel.world_size == 1\n'
        '        parallel.distributed_executor_backend = "uni" if is_builtin else executor\n'
        '        for name in ("cpu_kvcache_space_bytes", "kv_cache_memory_bytes"):\n'
        '            setattr(cache, name, _cache_bytes(model, parallel))\n'
        '        for name in ("level", "mode", "cudagraph_mode"):\n'
        '            if chosen := getattr(config.compilation_config, name, None):\n'
        '                setattr(config.compilation_config, name, type(chosen)(0))\n'
        '\n'
        '\n'
        'def _cache_bytes(model: Any, parallel: Any) -> int:\n'
        '    """Room for two whole sequences. vLLM would take a share of all the machine\'s memory."""\n'
        '    if not model:\n'
        '        return _LEAST_CACHE_BYTES\n'
        '    per_token = (\n'
        '        2 * 4 * model.get_num_layers(parallel) * model.get_total_num_kv_heads() * model.get_head_size()\n'
        '    )\n'
        '    return int(max(_LEAST_CACHE_BYTES, 2 * per_token * model.max_model_len))\n'
    ),
    'envcheck_on_cpu/vllm_releases.py': (
        '"""The releases of vLLM that these patches have run."""\n'
        '\n'
        'OLDEST, NEWEST = "0.8", "0.36"\n'
        'TESTED = f"vLLM {OLDEST} to {NEWEST}"\n'
    ),
    'envcheck_on_cpu/vllm_weights.py': (
        '"""A trainer sends its weights to a vLLM server through files, in place of NCCL."""\n'
        '\n'
        'from __future__ import annotations\n'
        '\n'
        'import inspect\n'
        'import tempfile\n'
        'from pathlib import Path\n'
        'from typing import Any\n'
        '\n'
        'from envcheck_on_cpu.patching import after_import, instead_of\n'
        'from envcheck_on_cpu.vllm_releases import TESTED\n'
        '\n'
        '\n'
        '@after_import("vllm.distributed.device_communicators.pynccl", tested=TESTED)\n'
        'def _broadcast_through_files(module: Any) -> None:\n'
        '    import torch\n'
        '\n'
        '    @instead_of(module.PyNcclCommunicator, "__init__")\n'
        '    def init(original: Any, channel: Any, group: Any, *args: Any, **kwargs: Any) -> None:\n'
        '        if not hasattr(group, "broadcast_obj"):  # the ranks of one engine\n'
        '            original(channel, group, *args, **kwargs)\n'
        '            return\n'
        '        vars(channel).update(group=group, rank=group.rank, world_size=group.world_size)\n'
        '        vars(channel).update(device=torch.device("cpu"), available=False, disabled=False)\n'
        '\n'
        '    @instead_of(module.PyNcclCommunicator, "broadcast")\n'
        '    def broadcast(_: Any, channel: Any, tensor: Any, src: int, stream: Any = None) -> None:\n'
        '        """The group\'s own store takes only small values. There is one receiver."""\n'
        '        if channel.rank == src:\n'
        '            with tempfile.NamedTemporaryFile(delete=False) as file:\n'
        '                torch.save(tensor.detach().clone(), file)\n'
        '            channel.group.broadcast_obj(file.name, src)\n'
        '        else:\n'
        '            sent = Path(channel.group.broadcast_obj(None, src))\n'
        '            tensor.copy_(torch.load(sent))\n'
        '            sent.unlink()\n'
        '\n'
        '\n'
        '@after_import("vllm.distributed.weight_transfer.packed_tensor", tested=TESTED)\n'
        'def _send_one_at_a_time(module: Any) -> None:\n'
        '    import torch\n'
        '\n'
        '    @instead_of(module, "packed_nccl_broadcast_producer", "packed_broadcast_producer")\n'
        '    def send(_: Any, iterator: Any, group: Any, src: int, post_iter_func: Any, *__: Any, **___: Any) -> None:\n'
        '        for item in iterator:\n'
        '            group.broadcast(post_iter_func(item), src=src)\n'
        '\n'
        '    @instead_of(module, "packed_nccl_broadcast_consumer", "packed_broadcast_consumer")\n'
        '    def receive(\n'
        '        _: Any, iterator: Any, group: Any, src: int, post_unpack_func: Any, *__: Any, **___: Any\n'
        '    ) -> None:\n'
        '        weights = [(name, torch.empty(shape, dtype=dtype)) for name, (shape, dtype) in iterator]\n'
        '        for _, tensor in weights:\n'
        '            group.broadcast(tensor, src=src)\n'
        '        post_unpack_func(weights)\n'
        '\n'
        '\n'
        '@after_import("trl.extras.vllm_client", "trl.generation.vllm_client", tested="TRL 0.18 to 1.21")\n'
        'def _connect_as_from_a_gpu(module: Any) -> None:\n'
        '    @instead_of(getattr(module, "VLLMClient", None), "init_communicator")\n'
        '    def connect(original: Any, client: Any, *_: Any, **__: Any) -> None:\n'
        '        original(client, **({"device": 0} if "device" in inspect.signature(original).parameters else {}))\n'
        '\n'
        '    instead_of(getattr(module, "VLLMClient", None), "_check_weight_transfer")(\n'
        '        lambda original, client, _: original(client, 0)\n'
        '    )\n'
    ),
}  # fmt: skip
ON_THE_CPU, OWN_SOCKETS = "start", "verl_sockets"
CPU_GAPS = "CUDA kernels, vLLM's attention and sleep mode, NCCL and GPU memory"


def apply_patches(*modules: str) -> None:
    folder = Path("patches").resolve()
    for name, source in PATCH_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source, encoding="utf-8")
    names = [f"envcheck_on_cpu.{module}" for module in modules]
    (folder / "sitecustomize.py").write_text(f"import {', '.join(names)}\n")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    sys.path.append(str(folder))
    for name in names:
        importlib.import_module(name)


# ------------------------------------------------------------------------------------------------------------
# Stages: vllm-tokenizer, vllm-kernels and vllm-step.

VLLM_MEMORY_SHARE = 0.3  # TRL's default beside a trainer
VLLM_CONTEXT = 512
OLDEST_ON_THE_CPU = (0, 8)
# TRL 1.13 gives vLLM a budget of 4096 tokens and as many sequences as the batch has. Before 0.35, vLLM can
# crash as it warms up if that many sequences of the full context cannot hold the budget.
COLOCATED_BATCH = 4096 // VLLM_CONTEXT


def check_vllm_tokenizer() -> str:
    """vLLM wraps the tokenizer of transformers, and reads attributes that some releases lack."""
    label = needs("vllm")
    folder, tokenizer = save_policy()
    try:
        from vllm.tokenizers import get_tokenizer
    except ImportError:  # before it moved
        from vllm.transformers_utils.tokenizer import get_tokenizer

    wrapped, text = get_tokenizer(folder), PROMPTS[1]
    tokens = wrapped.encode(text, add_special_tokens=False)
    if tokens != tokenizer.encode(text, add_special_tokens=False):
        raise Failed(f"{label} and transformers split {text!r} into different tokens.")
    return f"{label} loaded the tokenizer, and gave the tokens that {needs('transformers')} does."


def check_vllm_kernels() -> str:
    """vLLM only logs a warning when its extension does not load, and fails much later."""
    label = needs("vllm")

    import torch

    def activate(device: str) -> None:
        values = torch.randn(4, 256).half()
        output = torch.empty(4, 128, dtype=torch.float16, device=device)
        torch.ops._C.silu_and_mul(output, values.to(device))
        gate, up = values.float().chunk(2, dim=-1)
        agree("vLLM's SiLU kernel", output, torch.nn.functional.silu(gate) * up, HALF_TOLERANCE)

    if built_for_the_cpu():
        importlib.import_module("vllm._custom_ops")  # it picks the extension that this processor can run
        activate("cpu")
        return f"{label} loaded its extension and ran a kernel on the CPU."
    extensions = [name for name in ("vllm._C", "vllm._C_stable_libtorch") if importlib.util.find_spec(name)]
    if not extensions:
        raise Failed(f"{label} has no compiled extension.")
    loaded = [imports_here(name, f"The extension {name} of {label}") for name in extensions]
    names = needs_gpus("vLLM's kernels" if all(loaded) else "vLLM's extension and kernels")
    return f"{label} loaded its extension and ran a kernel on {on_each(dict(enumerate(names)), activate)}."


def built_for_the_cpu() -> bool:
    return "+cpu" in str(installed("vllm"))


def check_vllm_step() -> str:
    label = needs("vllm")
    needs_trl()
    colocates = release("trl") >= (0, 18)
    keep_gpus(1 if colocates else 2)
    gpus = usable_gpus()
    serves = (0, 16) <= release("trl") < (0, 18)
    is_patched = not gpus and not (colocates and built_for_the_cpu())
    if is_patched and (release("vllm") < OLDEST_ON_THE_CPU or not (serves or colocates)):
        raise Skipped(why_no_gpu(), "a step with vLLM generating")
    if is_patched:
        os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
        apply_patches(ON_THE_CPU)
    elif serves and len(gpus) < 2:
        reason = f"TRL {installed('trl')} runs vLLM only as a server, which needs a second GPU"
        raise Skipped(reason, "a step with vLLM generating")

    policy = save_policy()
    if serves:
        place, options = "as a server", start_vllm_server(policy[0])
    elif colocates:
        place = "colocated"
        options = {"vllm_mode": "colocate", "per_device_train_batch_size": COLOCATED_BATCH}
    else:  # 0.14 and 0.15 start it in the trainer's process, on a spare GPU if there is one
        place, options = f"on GPU {len(gpus) - 1}", {"vllm_device": f"cuda:{len(gpus) - 1}"}
    become_the_only_rank()  # vLLM reads a launcher's variables, and Trainer then keeps to one GPU

    from trl import GRPOConfig

    if not serves:
        wanted = {
            "vllm_gpu_memory_utilization": VLLM_MEMORY_SHARE,
            "vllm_max_model_len": VLLM_CONTEXT,
            "vllm_max_model_length": VLLM_CONTEXT,
        }
        options.update({name: wanted[name] for name in wanted if name in GRPOConfig.__dataclass_fields__})
    calls = count_generations("trl.extras.vllm_client", "VLLMClient") if serves else count_generations()
    # The second step generates with the weights that the first one sent to vLLM.
    detail = train_with_trl(policy, use_vllm=True, max_steps=2, **options)
    if len(calls) < 2:
        raise Failed(f"TRL asked vLLM to generate in {len(calls)} of its 2 steps.")
    if is_patched:
        detail = f"{detail.partition(' Not proven:')[0]} Not proven: {CPU_GAPS}."
    return f"With {label} generating {place}, {detail}"


def count_generations(module: str = "vllm", name: str = "LLM") -> list[None]:
    engine = getattr(importlib.import_module(module), name)
    generate = engine.generate
    calls: list[None] = []

    def counted(*arguments: Any, **keywords: Any) -> Any:
        calls.append(None)
        return generate(*arguments, **keywords)

    engine.generate = counted
    return calls


def start_vllm_server(folder: str) -> dict[str, Any]:
    """`trl vllm-serve`, which ends with the stage's process group. Returns the options that reach it."""
    port = free_port()
    flags = [f"--model={folder}", "--host=127.0.0.1", f"--port={port}", f"--max_model_len={VLLM_CONTEXT}"]
    server = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "trl.scripts.vllm_serve",
            f"--gpu_memory_utilization={VLLM_MEMORY_SHARE}",
            *flags,
        ],
        env={**os.environ, "CUDA_VISIBLE_DEVICES": os.environ["CUDA_VISIBLE_DEVICES"].split(",")[1]},
    )
    while server.poll() is None:
        with socket.socket() as caller:
            if caller.connect_ex(("127.0.0.1", port)) == 0:
                return {"vllm_server_host": "127.0.0.1", "vllm_server_port": port}
        time.sleep(1)
    raise Failed(
        f"The vLLM server exited with code {server.returncode}: {last_line(end_of(Path(OUTPUT_FILE)))}"
    )


# ------------------------------------------------------------------------------------------------------------
# Stages: verl-config and verl-step.

VERL_STEPS = 2  # the second generates with the weights that the first one sent to vLLM
# verl calls it in a Ray worker, so the rewards come back through a file.
VERL_REWARD = """
import json, pathlib

def compute_score(data_source, solution_str, ground_truth, extra_info=None, **_):
    score = sum(solution_str.encode()) % 997 / 997
    with pathlib.Path(__file__).with_name("rewards.jsonl").open("a") as log:
        log.write(json.dumps([ground_truth, score]) + "\\n")
    return score
"""


def check_verl_config() -> str:
    """The step's config, data and loss alone: no rollout, no FSDP and no Ray."""
    label = needs_recent_verl()
    folder, _ = save_policy()
    config = compose_verl(verl_overrides(folder, ampere=True))
    if release("verl") >= (0, 6):
        from verl.utils.config import validate_config

        validate_config(config=config, use_reference_policy=False, use_critic=False)
    modules = ["verl.trainer.ppo.v1"] if config.trainer.get("use_v1") else []
    if installed("vllm") and config.actor_rollout_ref.rollout.mode == "async":
        modules.append("verl.workers.rollout.vllm_rollout.vllm_async_server")
    lacking = [module for module in modules if not imports_here(module, module)]

    from verl.utils import hf_tokenizer

    tensors = learn_with_verl_losses(config, load_policy(folder), hf_tokenizer(folder))
    gap = (
        f" Not proven: {', '.join(lacking)}, which cannot be imported without a GPU driver."
        if lacking
        else ""
    )
    return (
        f"{label} accepted the step's config and read its data, and its GRPO advantage and policy loss "
        f"gave all {tensors} tensors a gradient on the CPU. That is not a verl step.{gap}"
    )


def learn_with_verl_losses(config: Any, model: Any, tokenizer: Any) -> int:
    import numpy
    import torch
    from verl.trainer.ppo import core_algos
    from verl.trainer.ppo.reward import get_custom_reward_fn
    from verl.utils.dataset.rl_dataset import RLHFDataset

    row = RLHFDataset(data_files=config.data.train_files, tokenizer=tokenizer, config=config.data)[0]
    prompt, reward = row["reward_model"]["ground_truth"], get_custom_reward_fn(config)
    start = torch.tensor([tokenizer.encode(prompt)] * GENERATIONS)
    sampled = torch.randint(len(tokenizer), (GENERATIONS, COMPLETION_TOKENS))  # in place of a rollout
    rewards, mask = torch.zeros(sampled.shape), torch.ones(sampled.shape)
    rewards[:, -1] = torch.tensor([reward("", text, prompt) for text in tokenizer.batch_decode(sampled)])
    require_varied(verl_rewards())

    groups = numpy.array([prompt] * GENERATIONS, dtype=object)
    advantages, _ = core_algos.compute_grpo_outcome_advantage(rewards.clone(), mask, groups)
    if advantages[:, -1].argmax() != rewards[:, -1].argmax() or abs(float(advantages.mean())) > 1e-3:
        raise Failed("verl's GRPO advantages do not follow the rewards.")
    logits = model(torch.cat([start, sampled], dim=1)).logits[:, start.shape[1] - 1 : -1]
    log_probs = logits.log_softmax(-1).gather(-1, sampled.unsqueeze(-1)).squeeze(-1)
    batch = (log_probs.detach(), log_probs, advantages, mask)
    if hasattr(core_algos, "compute_policy_loss_vanilla"):
        from verl.utils.config import omega_conf_to_dataclass

        actor = omega_conf_to_dataclass(config.actor_rollout_ref.actor)
        loss = core_algos.compute_policy_loss_vanilla(*batch, config=actor)[0]
    else:
        loss = core_algos.compute_policy_loss(*batch, cliprange=config.actor_rollout_ref.actor.clip_ratio)[0]
    loss.backward()
    gradients = {name: tensor.grad for name, tensor in trainable(model).items()}
    norms = {name: 0.0 if grad is None else float(grad.norm()) for name, grad in gradients.items()}
    require_gradients(float(loss.detach()), norms)
    return len(norms)


def check_verl_step() -> str:
    label = needs_recent_verl()
    keep_gpus(1)
    gpus = usable_gpus()
    if not installed("vllm"):
        raise Skipped("The step rolls out with vLLM, which is not installed", "a verl step")
    if not gpus and release("vllm") < OLDEST_ON_THE_CPU:
        raise Skipped(why_no_gpu(), "a verl step")

    import torch

    folder, _ = save_policy()
    overrides = verl_overrides(folder, ampere=not gpus or torch.cuda.get_device_capability(0)[0] >= 8)
    if not gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"
    apply_patches(OWN_SOCKETS if gpus else ON_THE_CPU)
    run_verl(overrides)
    require_varied(verl_rewards())
    # With no weight decay, KL or entropy term, only the policy's gradient can move a tensor.
    before = trainable(load_policy(folder))
    trained = Path(f"checkpoints/global_step_{VERL_STEPS}/actor/huggingface").resolve()
    require_changed(before, trainable(load_policy(str(trained))))
    return (
        f"{label} took {VERL_STEPS} GRPO steps on {gpus[0] if gpus else 'the CPU'} with FSDP and "
        f"vllm {installed('vllm')}: rewards varied, and all {len(before)} tensors changed and stayed finite."
    ) + ("" if gpus else f" Not proven: {CPU_GAPS}.")


def run_verl(overrides: list[str]) -> None:
    """As its users start it, on a Ray of its own."""
    # Ray's sockets go under its folder, and a socket's path is limited to 107 bytes.
    variables = {**os.environ, "RAY_TMPDIR": f"/proc/{os.getpid()}/cwd", "HYDRA_FULL_ERROR": "1"}
    code = subprocess.call([sys.executable, "-m", "verl.trainer.main_ppo", *overrides], env=variables)
    if code:
        output = end_of(Path(OUTPUT_FILE))
        errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", output, re.MULTILINE)
        raise Failed(f"verl exited with code {code}: {shorten(errors[-1]) if errors else last_line(output)}")


def needs_recent_verl() -> str:
    label = needs("verl")
    if release("verl") < (0, 5):
        raise Skipped(f"The step is written for verl 0.5 and later, not {label}", "a verl step")
    return label


def verl_overrides(folder: str, ampere: bool) -> list[str]:
    """Write the step's data and reward function, and return its command line."""
    from datasets import Dataset
    from omegaconf import OmegaConf

    data, reward = str(Path("data.parquet").resolve()), Path("reward.py").resolve()
    reward.write_text(VERL_REWARD)
    rows = [
        {
            "data_source": "envcheck",
            "prompt": [{"role": "user", "content": prompt}],
            "reward_model": {"style": "rule", "ground_truth": prompt},
            "extra_info": {"index": index},
        }
        for index, prompt in enumerate(PROMPTS)
    ]
    Dataset.from_list(rows).to_parquet(data)

    defaults, unset = compose_verl([]), object()
    model, actor, rollout = (f"actor_rollout_ref.{part}" for part in ("model", "actor", "rollout"))
    reward_key = "reward.custom_reward_function" if "reward" in defaults else "custom_reward_function"
    settings = {
        "algorithm.adv_estimator": "grpo",
        "data.train_files": data,
        "data.val_files": data,
        "data.train_batch_size": len(PROMPTS),
        "data.max_prompt_length": VLLM_CONTEXT // 2,
        "data.max_response_length": COMPLETION_TOKENS,
        "data.dataloader_num_workers": 0,
        f"{reward_key}.path": str(reward),
        f"{model}.path": folder,
        f"{actor}.ppo_mini_batch_size": len(PROMPTS),
        f"{actor}.ppo_micro_batch_size_per_gpu": GENERATIONS,
        f"{actor}.optim.lr": 1e-3,
        f"{actor}.optim.weight_decay": 0.0,
        f"{actor}.entropy_coeff": 0,
        f"{actor}.use_kl_loss": False,
        f"{actor}.checkpoint.save_contents": ["model", "hf_model"],
        f"{rollout}.name": "vllm",
        f"{rollout}.n": GENERATIONS,
        f"{rollout}.tensor_model_parallel_size": 1,
        f"{rollout}.gpu_memory_utilization": VLLM_MEMORY_SHARE,
        f"{rollout}.max_model_len": VLLM_CONTEXT,
        f"{rollout}.log_prob_micro_batch_size_per_gpu": GENERATIONS,
        f"{rollout}.agent.num_workers": 1,
        f"{rollout}.dtype": "bfloat16" if ampere else "float16",
        "trainer.n_gpus_per_node": 1,
        "trainer.logger": ["console"],
        "trainer.val_before_train": False,
        "trainer.total_epochs": VERL_STEPS,
        "trainer.save_freq": VERL_STEPS,
        "trainer.resume_mode": "disable",
        "trainer.default_local_dir": str(Path("checkpoints").resolve()),
    }
    in_some_releases = {
        f"{actor}.fsdp_config.dtype": settings[f"{rollout}.dtype"],
        "reward.num_workers": 1,
        "transfer_queue.backend.SimpleStorage.num_data_storage_units": 1,
        # Ray would count a small machine's CPUs as too few, and wait for more for ever.
        "ray_kwargs.ray_init.num_cpus": 8,
        "ray_init.num_cpus": 8,
    }
    for key, value in in_some_releases.items():
        if OmegaConf.select(defaults, key, default=unset) is not unset:
            settings[key] = value
    if not ampere and f"{actor}.fsdp_config.dtype" in settings:
        # The FSDP engine of verl 0.9 accepts that dtype, but stays in bfloat16 unless this is set.
        settings[f"+{actor}.fsdp_config.mixed_precision.param_dtype"] = "fp16"
    if not (ampere and installed("flash-attn")):
        settings[f"{model}.use_remove_padding"] = False
        settings[f"+{model}.override_config.attn_implementation"] = "sdpa"
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]


def compose_verl(overrides: list[str]) -> Any:
    import hydra

    trainer = importlib.util.find_spec("verl.trainer")
    folder = Path(str(trainer and trainer.origin)).with_name("config")
    with hydra.initialize_config_dir(config_dir=str(folder), version_base=None):
        return hydra.compose("ppo_trainer", overrides)


def verl_rewards() -> list[tuple[str, float]]:
    lines = end_of(Path("rewards.jsonl")).splitlines()
    return [(prompt, score) for prompt, score in map(json.loads, lines)]


# ------------------------------------------------------------------------------------------------------------
# The stages in order, each run in a process and a temporary folder of its own.

# A stage returns what it proved, or raises Failed, Skipped or Absent. Any other exception fails it too.
STAGES: dict[str, Callable[[], str]] = {
    "imports": check_imports,
    "cuda": check_cuda,
    "flash-attn": check_flash_attn,
    "all-reduce": check_all_reduce,
    "vllm-tokenizer": check_vllm_tokenizer,
    "vllm-kernels": check_vllm_kernels,
    "grpo-step": check_grpo_step,
    "lora-step": check_lora_step,
    "zero3-step": check_zero3_step,
    "vllm-step": check_vllm_step,
    "verl-config": check_verl_config,
    "verl-step": check_verl_step,
}
DEFAULT_TIMEOUT = 1200.0  # on its first start, vLLM compiles for minutes
HEARTBEAT = 30.0
FOLDER_PREFIX = "envcheck-verify-"

NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_MODE": "disabled",
    "DO_NOT_TRACK": "1",
}
THIS_MACHINE_ONLY = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "RAY_ADDRESS": "local",  # never the user's cluster
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run`, Ray starts its workers in uv's project
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",  # or gloo needs the host's name to resolve
    "no_proxy": "*",
}
WRITTEN_TO = ("TMPDIR", "XDG_CACHE_HOME", "HF_HOME", "HF_DATASETS_CACHE", "TRITON_HOME", "TRITON_CACHE_DIR")
# Inside a cluster job, these would make the step wait for ranks that never come.
NOT_INHERITED = re.compile(
    r"(LOCAL_)?(RANK|WORLD_SIZE)$|(MASTER|ACCELERATE|TORCHELASTIC|OMPI|PMI|MV2|MPI|ENVCHECK_VERIFY)_"
)


class Selection(NamedTuple):
    names: Sequence[str] = ()  # all, if empty
    timeout: float = DEFAULT_TIMEOUT
    require_gpu: bool = False
    model: str | None = None


def run_selection(
    selection: Selection, python: str, script: str, say: Callable[[str], None]
) -> Iterator[tuple[str, Result]]:
    """The result of each stage that the stack has. Raises OSError if `python` cannot be started."""
    names = [name for name in STAGES if name in selection.names or not selection.names]
    if selection.model:
        names.insert(0, "model")
    for number, name in enumerate(names, 1):
        heading, start = f"[{number}/{len(names)}] {name}", time.monotonic()
        say(heading)
        result = run_stage(name, selection, python, script, say)
        if result.status == "absent" and not selection.names:
            say(f"    does not apply: {result.detail}")
            continue
        if result.status == "absent":  # but asked for by name
            result = Result("skipped", f"{result.detail} Not proven: {name}.")
        if result.status == "skipped" and selection.require_gpu:
            result = Result("failed", f"--require-gpu allows no skip. {result.detail}")
        say(f"    {result.status} after {time.monotonic() - start:.0f} s")
        if name == "model" and result.status == "passed":
            folder, result = result.detail, Result("passed", f"The steps train {selection.model}.")
            selection = selection._replace(model=folder)
        elif name == "model":
            yield name, result._replace(detail=f"{result.detail.rstrip('.')}. Not proven: every other stage.")
            return
        yield name, result


def run_stage(
    name: str, selection: Selection, python: str, script: str, say: Callable[[str], None]
) -> Result:
    with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as temporary:
        folder = Path(temporary)
        (folder / SCRIPT_FILE).write_text(script, encoding="utf-8")
        with (folder / OUTPUT_FILE).open("wb") as log:
            process = subprocess.Popen(
                [python, str(folder / SCRIPT_FILE), "--work", name],
                cwd=folder,
                env=stage_variables(selection, python, None if name == "model" else folder),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        with process:
            code = wait_then_kill(process, selection.timeout, folder / OUTPUT_FILE, say)
        output = end_of(folder / OUTPUT_FILE)
        result = result_in(folder, code, selection.timeout, output)
        return result._replace(log=without_secrets(output)) if result.status == "failed" else result


def stage_variables(selection: Selection, python: str, folder: Path | None) -> dict[str, str]:
    """With no folder, the stage keeps the network and the user's caches."""
    variables = {name: value for name, value in os.environ.items() if not NOT_INHERITED.match(name)}
    search = [Path(entry).resolve() for entry in variables.get("PYTHONPATH", "").split(os.pathsep) if entry]
    variables["PYTHONPATH"] = os.pathsep.join(str(entry) for entry in search if entry != Path.cwd())
    # As if the environment were active: FlashInfer and DeepSpeed look for its ninja on PATH.
    variables["PATH"] = f"{Path(python).parent}{os.pathsep}{variables.get('PATH', os.defpath)}"
    variables.update(NO_TELEMETRY, PYTHONUNBUFFERED="1")
    variables[MODEL_VARIABLE] = selection.model or ""
    variables[REQUIRE_GPU_VARIABLE] = "1" if selection.require_gpu else ""
    if folder:
        variables.update(THIS_MACHINE_ONLY, **dict.fromkeys(WRITTEN_TO, str(folder)))
        variables["VLLM_RPC_BASE_PATH"] = "/tmp"  # a socket's path is limited to 107 bytes
    return variables


def wait_then_kill(
    process: subprocess.Popen[bytes], timeout: float, output: Path, say: Callable[[str], None]
) -> int | None:
    """The exit code, or None after a timeout. The process and its children are gone either way."""
    waited = 0.0
    try:
        while timeout - waited > HEARTBEAT:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(HEARTBEAT)
            waited += HEARTBEAT
            say(f"    running for {waited:.0f} s  {last_line(end_of(output))[:80]}".rstrip())
        return process.wait(timeout - waited)
    except subprocess.TimeoutExpired:
        process.terminate()  # makes it write down where it is stuck
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
        return None
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


# ------------------------------------------------------------------------------------------------------------
# The script's command line.


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--stage", action="append", choices=STAGES, default=[], help="run only this stage; repeatable")
    add("--require-gpu", action="store_true", help="fail where a stage would be skipped or use the CPU")
    add("--model", type=model_argument, help="train this folder or Hub model instead of a random one")
    add("--timeout", type=seconds, default=DEFAULT_TIMEOUT, help="seconds for each stage")
    add("--json", action="store_true", help="print one JSON object for each stage")
    add("--work", choices=[*STAGES, "model"], help=argparse.SUPPRESS)
    given = parser.parse_args()
    script = Path(__file__).resolve()
    if given.work:
        # work() may delete the folder that it runs in.
        if not script.parent.name.startswith(FOLDER_PREFIX) or script.parent not in (
            Path.cwd(),
            Path.cwd().parent,
        ):
            parser.error("--work is for the script's own use")
        work(STAGES.get(given.work, check_model))

    plan, results = Selection(given.stage, given.timeout, given.require_gpu, given.model), {}
    for name, result in run_selection(plan, sys.executable, script.read_text(encoding="utf-8"), say):
        results[name] = result
        if given.json:
            print(json.dumps({"name": name, **result._asdict()}), flush=True)
        else:
            print(result.log, end="", file=sys.stderr, flush=True)
            print(f"{result.status:8}{name:15}{result.detail}", flush=True)
    if not given.json:
        print(closing_line(results.items()))
    return int(any(result.status == "failed" for result in results.values()))


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def closing_line(results: Iterable[tuple[str, Result]]) -> str:
    gaps: list[str] = []
    for name, result in results:
        gaps += [f"{name}, which failed"] if result.status == "failed" else []
        gaps += re.findall(r"Not proven: (.+)\.$", result.detail)
    return (
        f"Not proven: {'; '.join(dict.fromkeys(gaps))}." if gaps else "Every stage that ran passed in full."
    )


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
