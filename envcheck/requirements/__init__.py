"""What a user asks to have installed."""

from envcheck.requirements.kinds import names_a_file, read_plans
from envcheck.requirements.lockable import RequirementList, add_requirement, parse_spec, read_requirements
from envcheck.requirements.spec import read_spec, split_extras

__all__ = [
    "RequirementList",
    "add_requirement",
    "names_a_file",
    "parse_spec",
    "read_plans",
    "read_requirements",
    "read_spec",
    "split_extras",
]
