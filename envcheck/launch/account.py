"""What the report says of the launch files: the runs that were read in them, and what was not."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator

from envcheck.catalog.frameworks import dialect, framework_named
from envcheck.records.facts import Facts
from envcheck.records.run import Run, RunReading, Unread
from envcheck.versions import parse_version

_MOST_NAMED = 6
_VLLM = {"colocate": "on the same GPUs", "server": "as a server", "device": "on a GPU of its own"}


def account_of(run: Run, facts: Facts, is_lacked: Callable[[str], bool]) -> RunReading:
    """`is_lacked` tells whether some check went without a fact, such as "option.num_generations"."""
    runs = (run, *run.others)
    sentences = Counter(_read_as(each, facts, several=bool(run.others)) for each in runs if _is_read(each))
    read_as = (f"{text}." if count == 1 else f"{text} ({count} runs)." for text, count in sentences.items())
    values = (part for each in runs if _is_read(each) for part in _unknown_values(each, is_lacked))
    unread = tuple(dict.fromkeys((*run.unread, *values)))
    return RunReading(tuple(read_as), unread, _rehearse(run, unread))


def _is_read(run: Run) -> bool:
    return run.start is not None and bool(run.framework or run.entry)


def _read_as(run: Run, facts: Facts, *, several: bool) -> str:
    where = run.start if several or run.start is None else run.start.file
    text = f"Read {where} as {_trainer(run, facts)}"
    processes, nodes = run.get("processes"), run.get("nodes")
    if processes:
        text += f" on {processes.value} GPU{'' if processes.value == 1 else 's'}"
        text += f" over {nodes.value} nodes" if nodes and nodes.value != 1 else ""
    vllm, mode = run.get("vllm"), run.get("vllm_mode")
    if vllm and vllm.value:
        text += f", with vLLM {_VLLM.get(str(mode.value), '') if mode else ''}".rstrip()
    return text


def _trainer(run: Run, facts: Facts) -> str:
    grpo = run.get("grpo")
    method = "GRPO" if grpo and grpo.value else None
    framework = framework_named(run.framework)
    if framework is None:
        related = framework_named(run.extends) or dialect(run)
        whose = f"a variant of {related.title}'s trainer" if related else "a trainer of its own"
        return f"{method} with {whose}" if method else f"a run of {whose}"
    version = parse_version(facts.version(framework.distribution))
    name = f"{framework.title} {version.public}" if version else framework.title
    remarks = [] if version else ["version unknown"]
    if (unsloth := run.get("unsloth")) and unsloth.value:
        remarks.append("patched by Unsloth")
    entry = (run.entry or "trainer").removesuffix("Config")
    return f"{name}'s {method or entry}" + (f" ({', '.join(remarks)})" if remarks else "")


def _unknown_values(run: Run, is_lacked: Callable[[str], bool]) -> Iterator[Unread]:
    """The values that a check went without, though the files speak of them."""
    at = run.location or run.start
    if at is None:
        return
    spelt = {each.name: key for key, each in run.settings.items()}
    unknown = {
        name: each.location or at
        for name, each in run.options.items()
        if (not each.known or run.is_doubted(each))
        and (is_lacked(f"option.{name}") or (each.name in spelt and is_lacked(f"run.{spelt[each.name]}")))
    }
    if unknown:
        names = list(unknown)
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        yield Unread(
            unknown[names[0]], f"Only running tells the value of {', '.join(names[:_MOST_NAMED])}{more}."
        )
    if run.unread or framework_named(run.framework) is None:
        return  # which is the reason for what follows
    if not (run.options_whole or run.open_ended):
        yield Unread(at, "More options may come from where reading cannot see, so no default is known.")
    if not run.policy_in_sight and run.scripts:
        yield Unread(at, "The code that loads the model was not found.")
    if run.get("processes") is None and is_lacked("run.processes") and run.start:
        yield Unread(run.start, "The files do not tell on how many GPUs it trains.")


def _rehearse(run: Run, unread: tuple[Unread, ...]) -> str | None:
    if not (unread and run.runnable):
        return None
    at_fault = (part.location.file for part in unread if part.location.file in run.runnable)
    starts = {each.start.file for each in (run, *run.others) if each.start}
    file = next((each for each in (*at_fault, *run.runnable) if each in starts), run.runnable[0])
    return f"envcheck rehearse {shlex.quote(f'./{file}' if file.startswith('-') else file)}"
