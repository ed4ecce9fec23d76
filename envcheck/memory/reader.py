"""A run's settings as plain values, with a record of each one that had to be assumed."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeVar

from envcheck.catalog.features import Release
from envcheck.catalog.options import options_named
from envcheck.catalog.vocabulary import possible_releases
from envcheck.memory import constants
from envcheck.memory.lengths import Length, between
from envcheck.memory.shape import ALL_LINEAR, Shape
from envcheck.records.facts import Facts, Model
from envcheck.records.run import Run, Setting
from envcheck.versions import parse_version

T = TypeVar("T", bool, int, float, str)

# The keys of Run.settings under which `fit` passes the user's own figures.
TYPICAL_PROMPT, TYPICAL_COMPLETION = "typical_prompt", "typical_completion"
_SIZES = {"fp32": 4, "float32": 4, "float": 4, "bf16": 2, "bfloat16": 2, "fp16": 2, "float16": 2, "half": 2}


@dataclass
class Reader:
    facts: Facts
    run: Run
    model: Model
    shape: Shape
    cheapest: bool  # whether an unknown is taken at its cheapest, for the lower bound, or as it usually is
    assumptions: list[str] = field(default_factory=list)
    sure: bool = True  # until something is met that even the lower bound cannot allow for

    def assume(self, sentence: str, *, sure: bool = True) -> None:
        self.sure &= sure
        if sentence not in self.assumptions:
            self.assumptions.append(sentence)

    def release(self, package: str) -> Release:
        version = parse_version(self.facts.version(package))
        if version is None:
            self.assume(f"The {package} version is unknown, so it is taken to be the newest.", sure=False)
            return Release(possible_releases(package, None)[-1])
        return Release(version.base_version)

    def get(self, name: str, usual: T, cheapest: T | None = None) -> T:
        """One of run.SETTINGS. With no `cheapest`, an unknown value leaves the lower bound unsure."""
        value = self.known(self.run.settings.get(name), usual)
        if value is not None:
            return value
        self.assume(
            f"Not in the files: {name.replace('_', ' ')}, taken as {usual}.", sure=cheapest is not None
        )
        return cheapest if self.cheapest and cheapest is not None else usual

    def option(self, names: str | list[str], otherwise: T) -> T:
        """The first of these that the files set, else the first with a default in this release."""
        for setting in options_named(self.facts, [names] if isinstance(names, str) else names):
            if not setting.known and setting.location:
                self.assume(
                    f"Only running would tell {setting.name}; it is taken as {otherwise}.", sure=False
                )
            if (value := self.known(setting, otherwise)) is not None:
                return value
        return otherwise

    def setting(self, name: str, otherwise: T) -> T:
        """One of run.SETTINGS that is off unless the files say so."""
        setting = self.run.settings.get(name)
        if setting and not setting.known:
            return self.get(name, otherwise)
        value = self.known(setting, otherwise)
        return otherwise if value is None else value

    def known(self, setting: Setting | None, like: T) -> T | None:
        """Its value, if that is of the same kind as `like` and within reason."""
        if setting is None or not setting.known:
            return None
        value: Any = setting.value
        if isinstance(like, bool | str):
            usable = isinstance(value, type(like))
        else:
            least = 0 if isinstance(like, float) or like == 0 else 1
            usable = isinstance(value, int | float) and least <= value < 2**40
        self.sure &= setting.certain or not usable
        return type(like)(value) if usable else None

    def variable(self, name: str) -> str:
        setting = self.run.variables.get(name)
        return str(setting.value or "") if setting else self.facts.variables.get(name, "")

    def size(self, dtype: str, otherwise: int) -> int:
        return _SIZES.get(dtype.removeprefix("torch."), otherwise)

    def attention(self, usual: str) -> str:
        name = self.get("attention", usual, "flash")
        return "flash" if "flash" in name or "flex" in name else "eager" if name == "eager" else "sdpa"

    def targets(self, usual: frozenset[str]) -> frozenset[str]:
        setting = self.run.get("lora_targets")
        if setting is None or not setting.value:
            return usual
        return frozenset(name for name in ALL_LINEAR if name in str(setting.value)) or ALL_LINEAR

    def context(self) -> int | None:
        """The model's, unless some of its layers may cache less than the whole of it."""
        windowed = (self.model.type or "").startswith("gemma")
        return self.model.context if self.shape.plain and not windowed else None

    def expandable(self) -> bool:
        names = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
        return any("expandable_segments:True" in self.variable(name) for name in names)

    def lengths(self, prompt_limit: int, completion_limit: int) -> tuple[Length, Length]:
        """A `prompt_limit` of 0 is no limit."""
        common = constants.COMMON_IMAGE_PROMPT if self.shape.towers else constants.COMMON_PROMPT
        stated_prompt, stated = self.setting(TYPICAL_PROMPT, 0), self.setting(TYPICAL_COMPLETION, 0)
        has_limit = bool(prompt_limit)
        if not has_limit:
            prompt_limit = 4 * (stated_prompt or common)
            self.assume(f"Prompts have no limit; the worst case takes {prompt_limit} tokens.")
        prompt = between(common, prompt_limit)
        if prompt_limit % 128 and prompt_limit % 500:  # a limit that is not round was measured on the data
            prompt = max(prompt, round(prompt_limit / constants.PROMPT_SPREAD))
        completion = max(between(constants.COMMON_COMPLETION, completion_limit), -(-completion_limit // 3))
        # A higher limit is set for a model that thinks at length, whatever the question.
        if gsm8k := completion_limit <= 2048 and self._trains_on("gsm8k"):
            prompt, completion = constants.GSM8K_PROMPT, constants.GSM8K_COMPLETION
        prompt, completion = (
            min(stated_prompt or prompt, prompt_limit),
            min(stated or completion, completion_limit),
        )
        origin = "as usual for GSM8K" if gsm8k else "a guess from the limits"
        self.assume(
            f"A typical prompt has {prompt} tokens of {prompt_limit}, and a completion {completion} of"
            f" {completion_limit}"
            + ("." if stated and stated_prompt else f": {origin} (--typical-prompt, --typical-completion).")
        )
        return (
            Length(prompt_limit, prompt, constants.PROMPT_SPREAD, bool(stated_prompt), has_limit),
            Length(completion_limit, completion, constants.COMPLETION_SPREAD, bool(stated)),
        )

    def _trains_on(self, dataset: str) -> bool:
        names = ("data.train_files", "dataset_name", "dataset")
        texts = [str(self.run.options[name].value) for name in names if name in self.run.options]
        texts += re.findall(r"load_dataset\(([^)]{0,200})", "\n".join(self.run.scripts.values()))
        return bool(texts) and all(dataset in text.lower() for text in texts)
