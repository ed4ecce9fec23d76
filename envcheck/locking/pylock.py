"""The lock as PEP 751's pylock.toml: https://packaging.python.org/en/latest/specifications/pylock-toml/"""

import re
from collections.abc import Iterable

from envcheck import toml
from envcheck.errors import InputError
from envcheck.locking.options import LockOptions
from envcheck.locking.pins import Pin
from envcheck.locking.resolver import compile_alone, cut_off, index_arguments


def pylock_text(pins: Iterable[Pin], options: LockOptions, *, dated: bool) -> str:
    """uv writes it, from the very pins of requirements.txt."""
    by_name = {pin.name: pin for pin in pins}
    arguments = [*index_arguments(options), *([cut_off(options.as_of)] if options.as_of and dated else [])]
    text = compile_alone((pin.spec for pin in by_name.values()), arguments, options.target, "pylock.toml")
    for package in toml.loads(text).get("packages", ()):
        files = [*package.get("wheels", ()), *filter(None, map(package.get, ("sdist", "archive")))]
        public = (by_name[package["name"]].url or "https://files.pythonhosted.org/").partition("#")[0]
        if not all(file.get("url", "").startswith(public) for file in files):
            raise InputError(
                f"pylock.toml gives each file's URL, and {package['name']} comes from an index of your own, "
                "which is never written into a lock; lock without --pylock"
            )
    # The files are those for one Python.
    text = re.sub(
        r"(?m)^requires-python = .*", f'requires-python = "=={options.target.python}.*"', text, count=1
    )
    return re.sub(r"(?m)^index = .*\n", "", text)
