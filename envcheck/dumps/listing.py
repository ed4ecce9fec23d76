"""Facts from what people paste: package lists, bug-report tools and nvidia-smi, amid any other text."""

from dataclasses import replace

from envcheck.dumps import accelerate, conda, handwritten, nvidia, pip, reports, unsloth, variables
from envcheck.dumps.inference import with_implied_facts
from envcheck.dumps.merge import merge
from envcheck.dumps.paste import clean_lines
from envcheck.dumps.whole import is_whole
from envcheck.errors import InputError
from envcheck.records.facts import Facts
from envcheck.text import refuse_if_long

# Most trusted first. What looks like a freeze may be a requirements file.
_READERS = (
    pip.read_table,
    pip.read_show,
    conda.read_list,
    reports.read,
    unsloth.read,
    pip.read_freeze,
    conda.read_export,
    conda.read_collected,
    nvidia.read,
    handwritten.read,
)


def read_listing(text: str, name: str) -> Facts:
    refuse_if_long(text, name, "a listing")
    lines = clean_lines(text)
    facts = merge([pip.read_json(text), *(read(lines) for read in _READERS)])
    if not (facts.packages or facts.machine.vendor or facts.machine.nvcc):
        raise InputError(
            f"{name} holds no listing of packages or GPUs; "
            "paste the output of `pip list`, `pip freeze`, `trl env` or `nvidia-smi`"
        )
    facts = replace(
        facts,
        installer=pip.installer(lines, facts),
        variables=variables.read(lines),
        accelerate_config=accelerate.read(lines),
    )
    if is_whole(facts) and not pip.has_unnamed_editable(lines):
        facts = replace(facts, whole=True, unlisted=pip.hidden_by_freeze(lines, facts))
    return with_implied_facts(facts)
