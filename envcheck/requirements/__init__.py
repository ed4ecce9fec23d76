"""What a user asks to have installed."""

from envcheck.requirements.kinds import names_a_file, read_plans
from envcheck.requirements.spec import read_spec, split_extras

__all__ = ["names_a_file", "read_plans", "read_spec", "split_extras"]
