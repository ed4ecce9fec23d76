"""Bring the bundled models up to date.

./dev python -m tools.models configs [FOLDER]     # from the Hub, or from copies named OWNER--NAME_config.json
./dev python -m tools.models defaults PYTHON      # from the transformers that this interpreter has
"""

import argparse
import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from envcheck import bundled
from envcheck.catalog.models import bundled_names, from_config
from envcheck.catalog.tables import table
from envcheck.errors import InputError
from envcheck.probe.hub import download_config

# What from_config reads, and a config.json may leave to its class.
_SIZES = [
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "vocab_size",
    "max_position_embeddings",
    "num_experts",
    "num_local_experts",
    "n_routed_experts",
    "moe_intermediate_size",
    "num_experts_per_tok",
]
# The parameters' own defaults: one that is None is worked out from the others, and must stay so.
_ASK_TRANSFORMERS = """
import inspect, json, sys
from transformers.models.auto import CONFIG_MAPPING, modeling_auto as auto
text_parts = [kind for kind in CONFIG_MAPPING.keys() if kind.endswith("_text")]
kinds = {*auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, *text_parts}
found = {}
for kind in sorted(kinds):
    parameters = inspect.signature(CONFIG_MAPPING[kind].__init__).parameters
    found[kind] = {key: parameters[key].default for key in sys.argv[1:] if key in parameters}
print(json.dumps(found, default=str))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("configs", "defaults"))
    parser.add_argument("source", nargs="?", type=Path)
    given = parser.parse_args()
    if given.what == "configs":
        configs = _from_folder(given.source) if given.source else _from_the_hub()
        shapes = {name: _shape(name, json.loads(text)) for name, text in configs.items()}
        _write(
            "model_configs", "The shapes in these models' own config.json.", table("model_configs") | shapes
        )
    elif given.source:
        _write(
            "model_defaults",
            "The sizes that transformers takes where a config leaves them out.",
            _defaults(given.source),
        )
    else:
        parser.error("defaults needs an interpreter")


def _from_folder(folder: Path) -> dict[str, str]:
    files = folder.glob("*--*_config.json")
    return {file.name.removesuffix("_config.json").replace("--", "/"): file.read_text() for file in files}


def _from_the_hub() -> dict[str, str]:
    configs = {}
    for name in bundled_names():
        try:
            configs[name] = download_config(name, "main", os.environ)
        except InputError as error:
            print(f"kept as it is: {error}")
    return configs


def _shape(name: str, config: Mapping[str, Any]) -> dict[str, Any]:
    fields = asdict(from_config(name, config))
    return {
        key: value
        for key, value in fields.items()
        if key != "name" and (value or key == "tied") and value is not None
    }


def _defaults(python: Path) -> dict[str, Any]:
    asked = subprocess.run(
        [python, "-c", _ASK_TRANSFORMERS, *_SIZES], capture_output=True, text=True, check=True
    )
    sizes = {
        kind: {key: value for key, value in fields.items() if type(value) is int}
        for kind, fields in json.loads(asked.stdout).items()
    }
    return {kind: fields for kind, fields in sizes.items() if "num_attention_heads" in fields}


def _write(name: str, title: str, rows: Mapping[str, Mapping[str, Any]]) -> None:
    lines = [f"# {title} Written by tools/models.py."]
    for key, fields in sorted(rows.items()):
        pairs = ", ".join(f"{field} = {json.dumps(value)}" for field, value in fields.items())
        lines.append(f"{json.dumps(key)} = {{ {pairs} }}")
    (bundled.TABLES / f"{name}.toml").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
