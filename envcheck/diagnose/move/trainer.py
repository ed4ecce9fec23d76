"""The trainer's options that a run leaves at their defaults, compared between two stacks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from envcheck.catalog import options
from envcheck.catalog.loading import default_dtype
from envcheck.catalog.spelling import spell, style
from envcheck.catalog.tables import table
from envcheck.catalog.vocabulary import Option, first_release_with, vocabulary
from envcheck.diagnose.move.changed import (
    UNKNOWN,
    ChangedDefault,
    entries_for,
    from_toml,
    is_quiet,
    usual_form,
)
from envcheck.records.facts import Facts
from envcheck.records.run import Run
from envcheck.versions import within


def changed_options(old: Facts, new: Facts, run: Run) -> Iterator[ChangedDefault]:
    before, after = _Stack(old, run), _Stack(new, run)
    if not (before.is_known and after.is_known):  # a base class's defaults would pass for the trainer's
        return
    stated = {_newest_name(name.removeprefix("no_")) for name in run.options}
    for name in dict.fromkeys(
        map(_newest_name, (*before.declared, *after.declared, *table("defaults")["before"]))
    ):
        if name in stated or is_quiet(name) or any(name.startswith(f"{each}.") for each in stated):
            continue
        if name in table("defaults")["only_for"]["experts"] and old.model and not old.model.experts:
            continue
        # A key that follows another changes with it, and that one is reported.
        if before.is_reference(name) and after.is_reference(name):
            continue
        was, now = before.default(name), after.default(name)
        if UNKNOWN in (was, now) or usual_form(name, was) == usual_form(name, now):
            continue
        if all(map(before.is_on, entries_for(name, "only_with"))) and not _precision_stays(name, old, new):
            yield ChangedDefault(name, was, now, after.line(name, was))


@dataclass
class _Stack:
    facts: Facts
    run: Run

    @cached_property
    def parts(self) -> list[options.Part]:
        """TRL's scripts have options of their own, which a Python call does not."""
        return list(options.parts(self.run, script=style(self.run) in ("flag", "file")))

    @property
    def is_known(self) -> bool:
        return not self.parts or vocabulary(self.facts, *self.parts[-1]) is not None

    @cached_property
    def declared(self) -> dict[str, tuple[str, Option]]:
        """Each option with the package that declares it last."""
        known = ((package, vocabulary(self.facts, package, entry)) for package, entry in self.parts)
        return {
            name: (package, each.options[name]) for package, each in known if each for name in each.options
        }

    def own_name(self, name: str) -> str | None:
        earlier = (each for each, later in _later_names().items() if later == name)
        return next((each for each in (name, *earlier) if each in self.declared), None)

    def is_reference(self, name: str) -> bool:
        return name in self.declared and "${" in str(self.declared[name][1].get("default"))

    def default(self, name: str) -> Any:
        own = self.own_name(name)
        if own is None:
            return self._without_the_option(name)
        package, option = self.declared[own]
        value = option.get("default", UNKNOWN)
        if self.is_reference(own):
            followed = options.option(self.facts, own)
            return followed.value if followed and followed.known else UNKNOWN
        if value is None and name == "dtype":
            return {"fp32": "float32", "auto": "auto", None: UNKNOWN}[
                default_dtype(self.facts, by_trainer=False)
            ]
        if value is None:
            return table("defaults")["unset"].get(package, {}).get(name)
        return UNKNOWN if value == "???" else value

    def _without_the_option(self, name: str) -> Any:
        """A new option keeps the old behaviour at first, unless the table knows better."""
        known = table("defaults")
        for package, entry in reversed(self.parts):
            first, version = first_release_with(package, entry, name), self.facts.version(package)
            if first is None or version is None:
                continue
            if within(version, f"<{first.version}") is False:
                return from_toml(known["after"].get(name, UNKNOWN))
            ranges = known["before"].get(name, {}) if entry == "GRPOConfig" else {}
            if self.is_on("use_vllm"):
                ranges = known["before_with_vllm"].get(name, ranges)
            earlier = (value for releases, value in ranges.items() if within(version, releases))
            value = next(earlier, first.option.get("default", UNKNOWN))
            return UNKNOWN if "${" in str(value) or value == "???" else value
        return UNKNOWN

    def is_on(self, name: str) -> bool:
        """True too if the files set it to something that only running would tell."""
        stated = self.run.options.get(name) or (self.run.settings.get("vllm") if name == "use_vllm" else None)
        if stated:
            return bool(stated.value) or not stated.known
        if name == "critic.enable":  # left unset, it follows the estimator
            return not ((grpo := self.run.get("grpo")) and grpo.value)
        if name == "use_vllm" and name not in self.declared:
            return False
        return self.default(name) not in (UNKNOWN, None, False)

    def line(self, name: str, value: Any) -> str | None:
        own = self.own_name(name)
        if own is None or (value is None and style(self.run) == "flag"):
            return None
        option = self.declared[own][1]
        is_deprecated = name in table("defaults")["after"] and option.get("default", UNKNOWN) is None
        valid = option.get("members") or option.get("choices")
        return None if is_deprecated or (valid and value not in valid) else spell(own, value, self.run)


@cache
def _later_names() -> dict[str, str]:
    renamed = table("renames")["renamed"]
    later = {old: new for group in ("trl", "transformers", "verl") for old, new in renamed[group].items()}
    return {**later, **table("defaults")["successors"]}


def _newest_name(name: str) -> str:
    return _later_names().get(name, name)


def _precision_stays(name: str, old: Facts, new: Facts) -> bool:
    """fp16, or accelerate's or DeepSpeed's config, may settle what the default of bf16 leaves open."""
    was, now = (facts.run.get("precision") if facts.run else None for facts in (old, new))
    return name == "bf16" and was is not None and now is not None and was.value == now.value
