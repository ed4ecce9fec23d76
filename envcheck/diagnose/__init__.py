"""Facts in, findings out."""

from envcheck.diagnose.engine import diagnose

__all__ = ["diagnose"]
