"""The rules that a command applies: the bundled ones and the user's own, less those ignored."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

from envcheck.catalog.rules import Rule, bundled_rules
from envcheck.commands.arguments import StrPath, listed
from envcheck.errors import InputError
from envcheck.project_config import ProjectConfig, find_project_config


def rule_named(rule_id: str, among: Iterable[Rule], where: str = "") -> Rule:
    by_id = {rule.id: rule for rule in among}
    if rule_id not in by_id:
        near = get_close_matches(rule_id, by_id, n=1)
        hint = f"did you mean {near[0]}?" if near else "`envcheck rules list` names them all"
        raise InputError(f"{where}there is no rule {rule_id!r}; {hint}")
    return by_id[rule_id]


def known_rules(folders: Iterable[StrPath]) -> Sequence[Rule]:
    """The bundled rules, those in `folders`, and those that the project's settings name."""
    return _known(folders, find_project_config(Path.cwd()))


def chosen_rules(ignore: Iterable[str], folders: Iterable[StrPath]) -> Sequence[Rule]:
    config = find_project_config(Path.cwd())
    known = _known(folders, config)
    ignored = {rule_named(rule_id, known).id for rule_id in listed(ignore)}
    ignored |= {rule_named(rule_id, known, f"{config.file}: ignore: ").id for rule_id in config.ignore}
    return [rule for rule in known if rule.id not in ignored]


def _known(folders: Iterable[StrPath], config: ProjectConfig) -> Sequence[Rule]:
    own = [*config.rules, *map(Path, listed(folders))]
    if not own:
        return bundled_rules()
    from envcheck.diagnose.own_rules import with_own_rules

    return with_own_rules(bundled_rules(), own)
