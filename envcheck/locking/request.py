"""What to lock: profiles, requirement files and specs, as one list."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.tables import table
from envcheck.errors import InputError
from envcheck.locking.url_tokens import refuse_token
from envcheck.records.run import Run, Setting
from envcheck.requirements import RequirementList, names_a_file, parse_spec, read_requirements
from envcheck.versions import admits_python, canonical

_TAG = r"cpu|cu\d{3}"
_PYTORCH_OPTION = re.compile(
    rf"--[a-z-]+=https://download\.pytorch\.org/whl/(?:({_TAG})/?)?(torch_stable\.html)?"
)


@dataclass(frozen=True)
class Request:
    requirements: tuple[Requirement, ...]
    constraints: tuple[Requirement, ...] = ()
    index_options: tuple[str, ...] = ()
    torch_backend: str | None = None  # "cu126" or "cpu", from PyTorch's index; None is the default index
    flash_attn: str | None = None  # "build" rather than step back to a torch with a wheel, or "none"
    overrides: tuple[Requirement, ...] = ()
    profiles: tuple[str, ...] = ()  # those that `requirements` were taken from
    pythons: Mapping[str, str] = field(default_factory=dict)  # by the file that settles it
    requires_python: Mapping[str, SpecifierSet] = field(default_factory=dict)  # by file

    @property
    def by_name(self) -> Mapping[str, Requirement]:
        return {canonical(one.name): one for one in self.requirements}

    def about(self, name: str) -> list[Requirement]:
        return [one for one in (*self.requirements, *self.constraints) if canonical(one.name) == name]

    def file_against(self, python: str) -> str | None:
        """A file whose requires-python excludes this Python."""
        ranges = self.requires_python
        return next((file for file in ranges if not admits_python(ranges[file], python)), None)

    @property
    def run(self) -> Run:
        """The run that such a stack is for, so that a fault in a feature that was asked for is an error."""
        asked = self.by_name
        # A framework with no GRPO entry of its own, such as one that only patches TRL, leaves the run to TRL.
        trainers = (each for each in frameworks() if each.grpo_entry and each.distribution in asked)
        framework = next((each.name for each in trainers), None)
        values: dict[str, bool] = {"grpo": True} if framework else {}
        if "vllm" in asked or any("vllm" in one.extras for one in self.requirements):
            values["vllm"] = True
        elif framework == "trl":
            values["vllm"] = False
        return Run(framework, settings={name: Setting(name, value) for name, value in values.items()})


def read_request(
    words: Sequence[str],
    extras: Iterable[str] = (),
    *,
    torch_backend: str | None = None,
    flash_attn: str | None = None,
) -> Request:
    """Each of `extras` is a list of specs with commas between, as --with takes it."""
    profiles = table("stacks")["profiles"]
    found = RequirementList()
    for word in words:
        if word in profiles:
            found.requirements += map(Requirement, profiles[word]["requires"])
        elif names_a_file(word):
            read_requirements(Path(word), found)
        else:
            found.requirements.append(_spec(word, profiles))
    if not found.requirements:
        raise InputError(f"nothing to lock in {' '.join(words)}; name a profile, such as trl-vllm")
    for extra in extras:
        # A comma also stands inside "a>=1,<2" and "a[b,c]".
        specs = re.split(r",(?=\s*[A-Za-z0-9])(?![^\[]*\])", extra.strip(", "))
        found.requirements += (parse_spec(spec, "--with") for spec in specs)
    for one in (*found.requirements, *found.constraints, *found.overrides):
        refuse_token(one.name, one.url)
    if flash_attn not in (None, "build", "none"):
        raise InputError(f"--flash-attn takes build or none, not {flash_attn!r}")
    if flash_attn == "build" and not any(canonical(one.name) == "flash-attn" for one in found.requirements):
        found.requirements.append(Requirement("flash-attn"))
    if torch_backend and not re.fullmatch(_TAG, torch_backend, re.ASCII):
        raise InputError(f"--torch-backend takes cpu or a CUDA such as cu126, not {torch_backend!r}")
    # PyTorch's index holds stale copies of other packages, and a lock names no index. So its builds
    # of torch are locked by URL.
    index_options = tuple(one for one in found.index_options if not _PYTORCH_OPTION.fullmatch(one))
    backend = torch_backend or _implied_backend(found, own_index=bool(index_options))
    return Request(
        tuple(found.requirements),
        tuple(found.constraints),
        index_options,
        backend,
        flash_attn,
        tuple(found.overrides),
        tuple(word for word in words if word in profiles),
        found.pythons,
        found.requires_python,
    )


def _implied_backend(found: RequirementList, *, own_index: bool) -> str | None:
    pins = (str(one.specifier) for one in found.requirements + found.constraints if one.name == "torch")
    tags = [re.search(rf"\+({_TAG})\b", pin) for pin in pins if not own_index]
    return next(
        (tag[1] for tag in (*tags, *map(_PYTORCH_OPTION.fullmatch, found.index_options)) if tag), None
    )


def _spec(word: str, profiles: Mapping[str, object]) -> Requirement:
    # A mistyped profile would be taken for a package, and a stranger may own that name.
    if re.fullmatch(r"[\w+-]+", word) and (
        get_close_matches(word.lower(), profiles, cutoff=0.85) or word.lower().endswith("-vllm")
    ):
        raise InputError(f"there is no profile {word!r}; the profiles are {', '.join(profiles)}")
    return parse_spec(word, "the command line")
