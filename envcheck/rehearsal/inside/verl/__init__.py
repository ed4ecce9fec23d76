"""verl and its forks, EasyR1 and TinyZero among them. Their trainer runs in a Ray worker."""

from . import lifecycle, updates

__all__ = ["lifecycle", "updates"]
