"""The lock as PEP 751's pylock.toml: https://packaging.python.org/en/latest/specifications/pylock-toml/"""

import re
from collections.abc import Iterable

from envcheck import toml
from envcheck.errors import InputError
from envcheck.locking.options import LockOptions
from envcheck.locking.pins import Pin
from envcheck.locking.uv_compile import Question, compiled_text, cut_off


def pylock_text(pins: Iterable[Pin], options: LockOptions, *, dated: bool) -> str:
    """uv writes it, from the very pins of requirements.txt."""
    by_name = {pin.name: pin for pin in pins}
    question = Question(
        [pin.spec for pin in by_name.values()],
        ["--no-deps", *([cut_off(options.as_of)] if options.as_of and dated else [])],
        metadata=[
            {"name": pin.name, "version": pin.version} for pin in by_name.values() if pin.kind == "source"
        ],
        tied={name: url for name, url in options.tied.items() if name in by_name},
    )
    text = compiled_text(question, options)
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
