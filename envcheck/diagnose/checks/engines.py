"""The vLLM engines that a run's processes form, and the server that it starts."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice

from envcheck.catalog.features import has
from envcheck.catalog.rules import Remedy
from envcheck.catalog.vocabulary import Vocabulary, releases_with, vocabulary
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.records.run import Setting
from envcheck.versions import within

_MOST_FLAGS = 200  # each unknown one is compared with every known one
# Plugins for other accelerators add flags of their own.
_PLUGINS = ("vllm-ascend", "vllm-gaudi", "vllm-neuron", "vllm-spyre", "vllm-omni", "tpu-inference")


def several_colocated(facts: Facts) -> Iterator[Fault | Unknown]:
    early_swift = (
        facts.run
        and facts.run.framework == "swift"
        and has(facts, "swift.vllm_tensor_parallel_option") is False
    )
    size_name = "option.tensor_parallel_size" if early_swift else "run.tensor_parallel"
    processes, size = (rule_facts.read(facts, name).value for name in ("run.processes", size_name))
    if not isinstance(processes, int):
        yield rule_facts.unknown("run.processes")
    elif not isinstance(size, int):
        yield rule_facts.unknown(size_name)
    elif processes > size:
        yield Fault({"processes": processes, "size": size})


def serve_flags(facts: Facts) -> Iterator[Fault | Unknown]:
    engine = facts.run.engine if facts.run else None
    if engine is None or engine.command != "vllm serve":
        return
    known = vocabulary(facts, "vllm", "serve")
    if known is None or facts.version("vllm") is None:
        yield Unknown("the flags of the installed vLLM", "vllm serve --help=all")
        return
    extended = any(map(facts.has, _PLUGINS))
    for setting in islice(engine.options.values(), _MOST_FLAGS):
        name = _flag_name(setting)
        if name and not _accepts(known, name):
            yield Fault(
                {"flag": _dashed(name)},
                key=name,
                remedies=tuple(_ways_to_mend(name, known, facts.version("vllm"))),
                severity=None if known.exact and setting.certain and not extended else "warning",
                location=setting.location,
            )


def _flag_name(setting: Setting) -> str | None:
    """None for a short flag or the model, and for a key of the config file that vLLM makes no flag of."""
    if setting.via == "file":
        is_passed = setting.known and setting.value not in (False, None)
    else:
        is_passed = setting.name.startswith("--")
    # `--compilation-config.level 3` sets one key of a flag that takes JSON.
    return setting.name.lstrip("-").partition(".")[0].replace("-", "_") if is_passed else None


def _accepts(known: Vocabulary, name: str) -> bool:
    """argparse takes the start of a flag for the flag, and most switches also come as --no-SWITCH."""
    return any(each.startswith((name, name.removeprefix("no_"))) for each in known.options)


def _ways_to_mend(name: str, known: Vocabulary, version: str | None) -> Iterator[Remedy]:
    flag, releases = _dashed(name), releases_with("vllm", "serve", name.removeprefix("no_"))
    later = [each for each in releases if within(version, f"<{each}")]
    switch, _, feature = name.partition("_")
    if switch == "disable" and f"enable_{feature}" in known.options:
        yield Remedy(f"Write {_dashed(f'no_enable_{feature}')} in place of {flag}.")
    elif later:
        yield Remedy(install=(f"vllm>={later[0]}",))
        yield Remedy(f"Remove {flag}, which came in vLLM {later[0]}.")
    elif releases:
        yield Remedy(f"Remove {flag}. The last vLLM that has it is {releases[-1]}.")
    elif near := get_close_matches(name, known.options, n=1, cutoff=0.8):
        yield Remedy(f"Write {_dashed(near[0])} in place of {flag}.")
    else:
        yield Remedy(f"Remove {flag}.")


def _dashed(name: str) -> str:
    return "--" + name.replace("_", "-")
