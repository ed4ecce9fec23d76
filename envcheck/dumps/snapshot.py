"""Facts as JSON, for a bug report or another machine."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from typing import Literal

from envcheck.errors import InputError
from envcheck.records.facts import Facts, Machine, Package
from envcheck.records.redaction import redacted

FORMAT = 1
_MARK = "envcheck_snapshot"

# A path keeps only the parts that say what it leads to. Any other may name a user, host or project.
_TELLING_PART = re.compile(
    r"usr|local|opt|lib(32|64)?|bin|compat|stubs|targets|extras|CUPTI|wsl|site-packages|dist-packages"
    r"|(x86_64|aarch64|sbsa)-linux(-gnu)?|python[\d.]*|(cuda|cudnn|nccl|cu)([-_]?[\d.]+)?|nvidia|torch"
    r"|cublas|cusparse|nvjitlink|[\d]+\.\d+(\.\d+)?|lib(cu|nv|nccl|stdc\+\+|gomp|[jt][ec]malloc)\w*\.so[\d.]*|"
)
# Likewise a value: numbers, switches and the words that these variables are known to take.
_TELLING_VALUE = re.compile(
    r"(?i:\d{0,9}|\d+\.\d+a?|PTX|true|false|on|off|yes|no|none|all|auto|info|warn(ing)?|debug|trace|version"
    r"|lazy|eager|spawn|fork|cpu|cuda|bf16|fp16|pci_bus_id|fastest_first|compute|utility|native|cudaMallocAsync"
    r"|xformers|torch_sdpa|flash\w*|triton_\w+|flex_attention|nvl|pix|pxb|phb|sys|loc|ring|tree|ll(128)?|simple"
    r"|(eth|ib|bond|mlx5_|docker|lo)\d*|expandable_segments|max_split_size_mb|garbage_collection_threshold"
    r"|backend)"
)
_HIDDEN = "..."


@dataclass(frozen=True)
class _Snapshot:
    """The fields of Facts that are stored. A later format may add to them, never change them."""

    packages: Mapping[str, Package]
    absent: tuple[str, ...] = ()
    whole: bool = False
    unlisted: tuple[str, ...] = ()
    python: str | None = None
    python_error: str | None = None
    installer: Literal["pip", "uv", "conda"] | None = None
    machine: Machine = field(default_factory=Machine)
    variables: Mapping[str, str] = field(default_factory=dict)
    variables_whole: bool = False
    accelerate_config: Mapping[str, bool | int | str | None] = field(default_factory=dict)


def write_snapshot(facts: Facts) -> str:
    stored = _Snapshot(**{one.name: getattr(facts, one.name) for one in fields(_Snapshot)})
    cuda_home = facts.machine.cuda_home
    stored = replace(
        stored,
        absent=tuple(sorted(facts.absent)),
        unlisted=tuple(sorted(facts.unlisted)),
        packages={name: _without_urls(package) for name, package in facts.packages.items()},
        machine=replace(facts.machine, cuda_home=cuda_home and _anonymous_path(cuda_home)),
        variables={name: _anonymous_value(value) for name, value in facts.variables.items()},
    )
    record = {_MARK: FORMAT, **asdict(redacted(stored))}
    if not stored.accelerate_config:  # only a pasted `trl env` or its like has one
        del record["accelerate_config"]
    return json.dumps(record, indent=1) + "\n"


def find_snapshot(text: str, name: str) -> Facts | None:
    """The snapshot in `text`, which may have a title or a fence around it; None if there is none."""
    if f'"{_MARK}"' not in text:
        return None
    # The mark comes first, unless a tool has sorted the keys.
    start = re.search(rf'\{{\s*"{_MARK}"', text) or re.search(r"\{", text)
    return _read(text, start.start(), name) if start else None


@cache
def _validator() -> Callable[[object], _Snapshot]:
    from pydantic import TypeAdapter

    return TypeAdapter(_Snapshot).validate_python


def _read(text: str, start: int, name: str) -> Facts:
    from pydantic import ValidationError

    try:
        record, _ = json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is a damaged or cut-off snapshot: {error}") from error
    if (written_in := record.get(_MARK)) != FORMAT:
        if isinstance(written_in, int) and written_in > FORMAT:
            raise InputError(f"{name} is a snapshot in format {written_in}; upgrade envcheck to read it")
        raise InputError(f"{name} is a damaged snapshot: {_MARK} is not a format version")
    try:
        stored = _validator()(record)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{name} is a damaged snapshot: {where}: {first['msg']}") from error
    return replace(
        Facts(**vars(stored)), absent=frozenset(stored.absent), unlisted=frozenset(stored.unlisted)
    )


def _without_urls(package: Package) -> Package:
    """`name @ URL` may hold a token. Requirements of extras are dropped too: no check reads them."""
    if package.requires is None:
        return package
    kept = (line for line in package.requires if not re.search(r"\bextra\s*==", line))
    return replace(package, requires=tuple(re.sub(r"\s*@\s*[^\s;]+(;\S+)*", "", line) for line in kept))


def _anonymous_value(value: str) -> str:
    if "/" in value:
        return ":".join(map(_anonymous_path, value.split(":")))
    return value if all(map(_TELLING_VALUE.fullmatch, re.split(r"[ ,:;^=+-]", value))) else _HIDDEN


def _anonymous_path(path: str) -> str:
    return "/".join(part if _TELLING_PART.fullmatch(part) else _HIDDEN for part in path.split("/"))
