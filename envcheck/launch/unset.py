"""Options left without their value by a variable that nothing sets."""

import re
from collections.abc import Iterator

from envcheck.launch.flags import Arguments
from envcheck.records.run import ScriptMistake
from envcheck.shell.values import HOLES, is_unset

# A run goes on, or the framework picks a value, if one of these is empty.
_OPTIONAL = re.compile(
    r"\w*(?:experiment|project|run|group)_?name$|local_dir|wandb|suffix|tags?$|resume|load_checkpoint", re.I
)


def unset_variables(arguments: Arguments) -> Iterator[ScriptMistake]:
    for key, word in arguments.words.items():
        option = arguments.options[key]
        # "$DATA/train.parquet" is as broken as "$DATA"; "runs/$NAME" is merely untidy.
        root = word.text.lstrip("['\"").partition("/")[0].rstrip("]'\"")
        # Unquoted, an empty variable takes a flag's value away; Hydra's key= still has one.
        optional = option.via == "override" and _OPTIONAL.search(key)
        if is_unset(root) and word.certain and not optional:
            names = [name for name in HOLES.findall(root) if name.isidentifier()]
            yield from (ScriptMistake("unset", word.location, name, option.name) for name in names)
