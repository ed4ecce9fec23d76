"""For `check`: launch files against the stacks that would be installed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envcheck.catalog.frameworks import framework_named
from envcheck.catalog.rules import Rule
from envcheck.commands.facts import with_run
from envcheck.diagnose import diagnose
from envcheck.diagnose.findings import reported
from envcheck.diagnose.fixes import walks_imports
from envcheck.diagnose.judge import hits
from envcheck.diagnose.planned import as_planned
from envcheck.errors import InputError
from envcheck.records.facts import Facts
from envcheck.records.findings import Finding
from envcheck.requirements.source_tree import SourceTree

_MOST_FOUND = 20
_MOST_NAMED = 3
_BACK_ENDS = frozenset({"vllm", "sglang"})
_TRAINS = re.compile(r"GRPOTrainer\(|adv_estimator=|rlhf_type\W+grpo|trl grpo|grpo\w*\.py\b", re.IGNORECASE)


def best_stack(
    files: Sequence[Path], stacks: Sequence[Facts], rules: Sequence[Rule]
) -> tuple[int, Facts] | None:
    """Of the ways to install one project, the one that suits the run best, with the run added.

    None if none of them installs the run's framework, as a file of requirements for the docs does not.
    """
    runs = {place: with_run(_without_back_ends(facts), files) for place, facts in enumerate(stacks)}
    suited = {place: facts for place, facts in runs.items() if _has_trainer(facts)}
    if len(suited) < 2:
        return next(iter(suited.items()), None)
    return min(suited.items(), key=lambda pair: _errors_in_files(pair[1], rules))


def of_found_scripts(
    folder: Path, named: Sequence[Path], facts: Facts, rules: Sequence[Rule]
) -> tuple[Finding, ...]:
    """One note on the launch scripts that nobody named, so that old examples block no commit."""
    tree, known = SourceTree(folder, ()), {each.resolve() for each in named}
    found = [file for file in tree.files if file.resolve() not in known and _TRAINS.search(tree.text(file))]
    quick = [rule for rule in rules if not walks_imports(rule)]
    judged, failing = 0, []
    for file in found[:_MOST_FOUND]:
        with suppress(InputError):
            if _has_trainer(run := with_run(facts, [file])):
                judged += 1
                if _errors_in_files(run, quick):
                    failing.append(str(file))
    if not judged:
        return ()
    names = ", ".join(failing[:_MOST_NAMED]) + (" and more" if len(failing) > _MOST_NAMED else "")
    return reported(
        "scripts-found",
        rules,
        judged=judged,
        failing=f"{len(failing)} with errors ({names})" if failing else "none with errors",
        rest=f"{len(found) - _MOST_FOUND} more were not read." if len(found) > _MOST_FOUND else "",
    )


def of_named_scripts(runs: Sequence[Sequence[Path]], facts: Facts, rules: Sequence[Rule]) -> list[Finding]:
    """For a lock: the errors that the project's own runs would meet in it. The lock stands, so they warn."""
    judged = (diagnose(with_run(facts, files), rules).findings for files in runs)
    errors = (one for findings in judged for one in findings if one.severity == "error" and one.location)
    return [replace(one, severity="warning", fix=_for_a_lock(one.fix)) for one in errors]


def _for_a_lock(fix: str) -> str:
    specs = re.findall(r'"(.+?)"', fix) if re.match(r"(uv )?pip install ", fix) else ()
    return f'Lock again with --add "{",".join(specs)}"' if specs else fix


def _without_back_ends(facts: Facts) -> Facts:
    """No small package brings one of these, so they are missing unless something unread installs them."""
    plan = facts.prediction.plan if facts.prediction else None
    if plan is None or plan.preinstalled or plan.image or plan.unread or not facts.packages:
        return facts
    if any(one.origin == "vcs" for one in facts.packages.values()):  # what it requires is unknown
        return facts
    return replace(facts, absent=facts.absent | (_BACK_ENDS - facts.packages.keys()))


def _has_trainer(facts: Facts) -> bool:
    run = facts.run
    framework = framework_named(run.extends or run.framework) if run else None
    return (framework.distribution if framework else "transformers") in facts.packages


def _errors_in_files(facts: Facts, rules: Sequence[Rule]) -> int:
    found = [hit for hit in hits(rules, facts) if hit.fault.location]
    planned = (as_planned(hit, facts, facts.prediction) if facts.prediction else hit for hit in found)
    return sum(hit.severity == "error" for hit in planned)
