"""Which files are the user's."""

import sysconfig

from .settings import KIT

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def is_own_file(path: str) -> bool:
    """A script, a notebook, or a package that is installed from its checkout."""
    installed = "/site-packages/" in path or "/dist-packages/" in path
    return not (
        installed or path.startswith((_STANDARD_LIBRARY, str(KIT), "<")) or path.endswith((".pyx", ".pxi"))
    )
