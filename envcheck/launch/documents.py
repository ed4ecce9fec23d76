"""A launch file, and its kind as told from its content."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from envcheck.catalog.frameworks import framework_of_recipe
from envcheck.errors import InputError
from envcheck.launch.configs import read_config
from envcheck.notebooks.cells import read_notebook
from envcheck.notebooks.scripts import as_scripts
from envcheck.python_syntax import parse_python, unreadable
from envcheck.records.run import Setting
from envcheck.shell.command import PROGRAMS
from envcheck.shell.values import LINE_END
from envcheck.text import read_text, refuse_if_long

Kind = Literal["shell", "python", "accelerate", "deepspeed", "recipe", "model", "config"]

_SHELL_SHEBANG = re.compile(r"#!.*\b(?:ba|z|da|k)?sh\b")
_IMPORT = re.compile(r"^[ \t]*(?:import [\w.]+|from [\w.]+ import )", re.MULTILINE)
_KEY = re.compile(r"""\s*(?:\{|---|//|["']?[\w.-]+["']?\s*:(?:\s|$))""")
_COMMAND = re.compile(
    r"(?:^|; |&& |\|\| )[ \t]*(?:(?:then|do|else)[ \t]+)?(?:[A-Za-z_]\w*=(?!=)|#SBATCH"
    rf"|(?:\S*/)?(?:{PROGRAMS.pattern}"
    r"|uv|srun|sbatch|bash|sh|nohup|env|export|unset|source|conda|docker|time|exec)"
    r"[ \t]+[^\s=<>~!\d])",
    re.MULTILINE,
)
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".sbatch", ".slurm", ".pbs")
# How a script of unknown programs starts. A line of a requirements file may have flags too.
_OPENING = re.compile(
    r"\s*(?:(?:cd|module load) \S|[a-z./~$][\w./~${}-]*(?: +[\w./-]+){0,3} +"
    r"(?:\\$|-(?!-hash|-(?:extra-)?index-url|-find-links|-no-build)-?[a-z]))"
)
_PYTHON_CALL = re.compile(r"\w(?:Config|Arguments|Trainer|\.from_pretrained)\(")

# Top-level keys that only a file of that kind has.
_MARKS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("accelerate", re.compile(r"distributed_type|compute_environment|deepspeed_config|num_machines")),
    ("model", re.compile(r"architectures|hidden_size|num_attention_heads|text_config")),
    ("deepspeed", re.compile(r"zero_optimization|train_micro_batch_size_per_gpu|steps_per_print")),
    (
        "recipe",
        re.compile(
            r"model_name_or_path|output_dir|dataset_name|per_device_train_batch_size|num_generations|use_vllm"
            r"|learning_rate|max_completion_length|rlhf_type|actor_rollout_ref|algorithm|num_processes"
        ),
    ),
    ("model", re.compile(r"model_type")),
    ("deepspeed", re.compile(r"train_batch_size|gradient_clipping|bf16|fp16")),
)


@dataclass(frozen=True, eq=False)
class Document:
    path: Path
    kind: Kind  # "config" is YAML or JSON of no kind that we know
    text: str  # a shell script keeps its line ends
    keys: Mapping[str, Setting] = field(default_factory=dict)  # of a config, dotted
    shell: str = ""  # a notebook's shell cells and lines


def read_document(path: Path) -> Document | None:
    """None if the file is not a script or a config."""
    raw = read_text(path, keep_line_ends=True)
    document = parse_document(path, raw)
    if path.suffix in _SHELL_SUFFIXES and (document is None or document.kind == "config"):
        return Document(path, "shell", raw)
    return document


def parse_document(path: Path, raw: str) -> Document | None:
    if notebook := read_notebook(raw, str(path)):
        scripts = as_scripts(notebook)
        return Document(path, "python", scripts.python, shell=scripts.shell)
    refuse_if_long(raw, path, "a launch file")
    text = LINE_END.sub("\n", raw)
    if path.suffix == ".md" or text.lstrip().startswith("```"):
        raw = text = _fenced(text)
    if _SHELL_SHEBANG.match(text):
        return Document(path, "shell", raw)
    first = next(
        (line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")), ""
    )
    config_error = None
    if _KEY.match(first):
        try:
            keys = read_config(text, str(path))
            return Document(path, _kind_of(keys), text, keys)
        except InputError as error:
            config_error = error
    looks_like_python = _IMPORT.search(text) or _PYTHON_CALL.search(text) or path.suffix == ".py"
    if looks_like_python:
        try:
            parse_python(text)
            return Document(path, "python", text)
        except SyntaxError as error:
            if path.suffix == ".py" or _IMPORT.match(first):
                raise InputError(unreadable(path, error)) from error
    if _COMMAND.search(text) or _OPENING.match(first):
        return Document(path, "shell", raw)
    if config_error:
        raise config_error
    return None


def _fenced(markdown: str) -> str:
    """The first block of code, less its shell prompts, on the lines that it has in the file."""
    lines = markdown.split("\n")
    fences = [row for row, line in enumerate(lines) if line.lstrip().startswith("```")]
    start, end = [*fences, len(lines)][:2] if fences else (-1, len(lines))
    return "\n" * (start + 1) + "".join(f"{line.removeprefix('$ ')}\n" for line in lines[start + 1 : end])


def _kind_of(keys: Mapping[str, Setting]) -> Kind:
    if framework_of_recipe(keys):
        return "recipe"
    top = {key.partition(".")[0] for key in keys}
    return next((kind for kind, marks in _MARKS if any(map(marks.fullmatch, top))), "config")
