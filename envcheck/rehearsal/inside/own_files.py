"""Which files are the user's."""

import sysconfig

from .settings import KIT

_NOT_THEIRS = (sysconfig.get_path("stdlib"), sysconfig.get_path("scripts") + "/", str(KIT), "<")


def is_own_file(path: str) -> bool:
    """A script, a notebook, or a package that is installed from its checkout."""
    installed = "/site-packages/" in path or "/dist-packages/" in path
    return not (installed or path.startswith(_NOT_THEIRS) or path.endswith((".pyx", ".pxi")))
