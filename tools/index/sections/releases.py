"""Each release's date, requirements and wheels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from email.parser import BytesHeaderParser
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.version import Version

from envcheck.catalog.frameworks import frameworks
from tools.index.pypi import Published, published
from tools.index.refresh import Records

PACKAGES = (
    # Trainers
    *(framework.distribution for framework in frameworks()),
    "unsloth-zoo",
    # Models and data
    *("transformers", "tokenizers", "huggingface-hub", "safetensors", "accelerate", "peft", "datasets"),
    *("numpy", "pyarrow", "pandas", "fsspec", "qwen-vl-utils"),
    # torch and what is compiled against it
    *("torch", "torchvision", "torchaudio", "torchao", "torchdata", "tensordict", "triton", "xformers"),
    *("flash-attn", "deepspeed", "bitsandbytes", "liger-kernel", "megatron-core", "ring-flash-attn"),
    # Generation
    *("vllm", "sglang", "sgl-kernel", "flashinfer-python", "compressed-tensors", "xgrammar", "outlines"),
    # What they run on
    *("ray", "click", "pydantic", "protobuf", "setuptools", "hydra-core", "omegaconf", "wandb"),
)
REVISION = 1
SINCE = date(2023, 1, 1)  # earlier releases are listed without their requirements

# Nobody trains with these, and they hold most of the lines.
_DEVELOPER_EXTRA = re.compile(r"""extra == ["'](dev|test|doc|quality|lint|typing|benchmark)[\w-]*["']$""")
_LEGACY_GLIBC = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}


def read(release: Published) -> list[str] | None:
    files = release.files()
    pattern = r"[^/]+\.dist-info/METADATA" if release.upload.tags else "PKG-INFO"
    name = next((name for name in files.names() if re.fullmatch(pattern, name)), None)
    if name is None:
        return None
    lines = BytesHeaderParser().parsebytes(files.read(name)).get_all("Requires-Dist")
    if lines is None and not release.upload.tags:
        return None  # an sdist may work its requirements out only as it builds
    return list(_normalised(lines or ()))


def pack(records: Records) -> dict[str, Any]:
    files = {package: _pack(package, records[package]) for package in records}
    day = max(release.date for rows in records.values() for release, _ in rows)
    # Every run asks these two things of every package, and need not open each one's file for them.
    newest = {package: file["releases"][-1]["version"] for package, file in files.items() if file["releases"]}
    yanked = {
        package: [row["version"] for row in file["releases"] if row.get("yanked")]
        for package, file in files.items()
    }
    summary = {"date": day.isoformat(), "packages": sorted(files), "newest": newest, "yanked": yanked}
    return {**files, "_index": summary}


def _pack(package: str, records: Sequence[tuple[Published, list[str] | None]]) -> dict[str, Any]:
    """Releases repeat most of their requirements, so each line is stored once and referred to by number."""
    numbers: dict[str, int] = {}
    requires = {release.version: lines for release, lines in records}
    rows = []
    for release in published(package):
        row = {
            "version": release.version,
            "date": release.date.isoformat(),
            "yanked": release.yanked,
            "python": release.upload.requires_python,
            "wheels": _wheels(release),
            "sdist": any(not upload.tags for upload in release.uploads),
        }
        row = {key: value for key, value in row.items() if value}
        if (lines := requires.get(release.version)) is not None:
            kept = (line for line in lines if not _DEVELOPER_EXTRA.search(line))
            row["requires"] = [numbers.setdefault(line, len(numbers)) for line in kept]
        rows.append(row)
    return {"requirements": list(numbers), "releases": rows}


def _normalised(lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue  # installers refuse these too
        requirement.url = None
        yield str(requirement)


def _wheels(release: Published) -> list[tuple[str, list[str], str | None]]:
    floors: dict[tuple[str, str], list[str | None]] = defaultdict(list)
    for upload in release.uploads:
        for tag in upload.tags:
            if (platform := _platform(tag)) and (python := _python(tag)):
                floors[platform[0], python].append(platform[1])
    pythons: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for arch, python in sorted(floors, key=lambda key: (key[0], Version(key[1].rstrip("+")), key[1])):
        oldest = min(floors[arch, python], key=lambda glibc: Version(glibc or "0"))
        pythons[arch, oldest].append(python)
    return [(arch, names, glibc) for (arch, glibc), names in pythons.items()]


def _platform(tag: Tag) -> tuple[str, str | None] | None:
    if tag.platform == "any":
        return "any", None
    found = re.fullmatch(r"(linux|manylinux\d+|manylinux_(\d+)_(\d+))_(x86_64|aarch64)", tag.platform)
    if found is None:
        return None
    return found[4], f"{found[2]}.{found[3]}" if found[2] else _LEGACY_GLIBC.get(found[1])


def _python(tag: Tag) -> str | None:
    found = re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)
    if found is None or tag.abi.endswith("t"):  # the stack has no free-threaded builds
        return None
    return f"3.{found[2] or 0}" + ("+" if found[1] == "py" or tag.abi == "abi3" else "")
