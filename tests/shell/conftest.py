"""The shell is tested through the runs that it reads."""

from tests.launch.conftest import facts_with, known, read, write

__all__ = ["facts_with", "known", "read", "write"]
