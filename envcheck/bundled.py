"""Where the data folders are: inside the installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

RULES = _ROOT / "rules"
FRAMEWORKS = RULES / "frameworks"
LIBRARIES = RULES / "libraries"
TABLES = RULES / "tables"
INDEX = RULES / "index"
NOT_RULES = (FRAMEWORKS, LIBRARIES, TABLES, INDEX)
DOCKER = _ROOT / "docker"
LOCKFILES = _ROOT / "lockfiles"
