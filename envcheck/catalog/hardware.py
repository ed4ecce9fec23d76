"""GPUs by name, as people, clouds and nvidia-smi write it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from envcheck.catalog.tables import table
from envcheck.errors import InputError
from envcheck.records.facts import Gpu, Vendor

MAX_GPUS = 4096

_BRAND = re.compile(r"\b(NVIDIA|GEFORCE|TESLA|GRID|[HD]GX(?! SPARK))\b")
_NVIDIA = re.compile(r"\b(NVIDIA|GEFORCE|TESLA|QUADRO|TITAN|RTX|GTX)")
_LAPTOP = re.compile(r"\b(LAPTOP|MOBILE|EMBEDDED|MAX Q DESIGN)\b")
# "80GB", "80G", and the "24Q" or "40C" of a virtual GPU's share.
_SIZE = re.compile(r"\b([1-9]\d{0,2}) ?(?:GI?B?|[QC])\b")
_COUNTED = (
    re.compile(r"(?P<count>\d{1,9})\s*[x*\u00d7]\s*(?P<name>\S.*)", re.I),
    re.compile(r"(?P<count>\d{1,2})\s+(?P<name>\S.*)"),
    re.compile(r"(?P<name>.*?\S)\s*(?:(?<![a-z])x|[*:\u00d7])\s*(?P<count>\d{1,4})", re.I),
)


@dataclass(frozen=True)
class GpuModel:
    name: str
    capability: str
    sizes_gb: tuple[int, ...]


def parse_gpus(text: str) -> tuple[Vendor, tuple[Gpu, ...]]:
    """The machine that `--gpu` names: "8xA100-80GB", "2x4090,1xA6000" or "none"."""
    if text.strip().lower() in ("none", "cpu", "0"):
        return "none", ()
    vendors: set[Vendor] = set()
    gpus: list[Gpu] = []
    for part in re.split("[,+]", text):
        count, name = _count_and_name(" ".join(part.split()))
        vendor, gpu = identify(name)
        model = find_model(name)
        if vendor is None or (vendor == "nvidia" and model is None):
            raise InputError(f"unknown GPU {name!r}; {_advice(name)}")
        if not 0 < count <= MAX_GPUS:
            raise InputError(f"the number of GPUs in {text!r} must be from 1 to {MAX_GPUS}; or say 'none'")
        vendors.add(vendor)
        gpus += [Gpu(model.name if model else name, gpu.memory_mib, gpu.capability)] * count
    if len(vendors) > 1:
        raise InputError(f"{text!r} names GPUs of more than one maker")
    return vendors.pop(), tuple(gpus)


def identify(name: str) -> tuple[Vendor | None, Gpu]:
    """All that a name tells. A model that the table lacks has an unknown capability."""
    words = _words(name)
    sizes = [int(size) for size in _SIZE.findall(words)]
    model = find_model(name)
    if model is None:
        return _maker(words), Gpu(name, sizes[-1] * 1024 if sizes else None)
    if not sizes or _SIZE.search(_words(model.name)):
        sizes = list(model.sizes_gb) if len(model.sizes_gb) == 1 else []
    # A MIG slice is named after its parent, so the last size is its own.
    return "nvidia", Gpu(name, sizes[-1] * 1024 if sizes else None, model.capability)


def find_model(name: str) -> GpuModel | None:
    """The NVIDIA model whose name is the longest that `name` starts with."""
    # nvidia-smi cuts long names short, and "A10..." may be an A100.
    words = _model_words(re.sub(r"(?<![^\W_])[^\W_]*\.\.\.$", "", name))
    for start in (0, 1) if words[:1] == ["QUADRO"] else (0,):
        rest = _model_words(" ".join(words[start:]))
        for end in range(min(len(rest), 5), 0, -1):
            key = "".join(rest[:end])
            if model := _models().get(key) or _models().get(key.removesuffix("S")):
                return _in_a_laptop(model) if _LAPTOP.search(_words(name)) else model
    return None


def _in_a_laptop(model: GpuModel) -> GpuModel:
    """A laptop's GPU has the name and the capability of a desktop card, but not its memory."""
    if not model.sizes_gb:
        return model
    sizes = table("gpus")["laptops"].get(model.name, ())
    return GpuModel(f"{model.name} Laptop", model.capability, tuple(sizes))


def generation(capability: str) -> str:
    """The architecture's name: "Turing" for 7.5."""
    names: dict[str, str] = table("gpus")["generations"]
    return next((names[first] for first in reversed(names) if float(first) <= float(capability)), "Kepler")


def needs_arm_host(gpus: Iterable[Gpu] | None) -> bool:
    models = (find_model(gpu.name) for gpu in set(gpus or ()) if gpu.name)
    return any(model and model.name in table("gpus")["arm"] for model in models)


def _count_and_name(text: str) -> tuple[int, str]:
    for pattern in _COUNTED:
        if found := pattern.fullmatch(text):
            return int(found["count"]), found["name"]
    return 1, text


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.upper()).strip()


def _model_words(name: str) -> list[str]:
    """The words that tell models apart: people write 4090, RTX4090 and GeForce RTX 4090 alike."""
    words = re.sub(r"^(RTX|GTX)", "", _BRAND.sub("", _words(name)).strip())
    return re.sub(r"(?<=\d)(?=SXM|PCIE|NVL)", " ", words).split()


def _maker(words: str) -> Vendor | None:
    if _NVIDIA.search(words):
        return "nvidia"
    patterns: dict[Vendor, str] = table("gpus")["vendors"]
    return next((vendor for vendor, pattern in patterns.items() if re.search(pattern, words)), None)


@cache
def _models() -> dict[str, GpuModel]:
    gpus = table("gpus")
    named = {
        name: GpuModel(name, capability, tuple(sizes))
        for capability, models in gpus["nvidia"].items()
        for name, sizes in models.items()
    }
    named |= {alias: named[name] for alias, name in gpus["aliases"].items()}
    return {"".join(_model_words(name)): model for name, model in named.items()}


def _advice(name: str) -> str:
    import difflib

    typed = "".join(_model_words(name))
    longer = [key for key in _models() if len(typed) > 2 and typed in key]
    keys = longer or difflib.get_close_matches(typed, _models(), n=4, cutoff=0.5)
    nearest = ", ".join(dict.fromkeys(_models()[key].name for key in keys))
    return f"the nearest names are {nearest}" if nearest else "write it like 8xA100-80GB, RTX4090 or none"
