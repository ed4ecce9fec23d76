"""Tell a file's kind from its content, and read it."""

import os
import re
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan
from envcheck.text import read_text

MAX_PLANS = 100


def names_a_file(word: str) -> bool:
    """Whether a word on the command line is a file and not a spec. A missing file counts, for its error."""
    looks_like_one = r"/|\.(txt|in|toml|ya?ml|lock|py|sh|cfg)$|^dockerfile|^\.+$"
    if "://" not in word and "@" not in word and re.search(looks_like_one, word, re.IGNORECASE):
        return True
    return os.path.isfile(word)  # noqa: PTH113 - Path's version raises on a long name


def read_plans(path: Path) -> list[InstallPlan]:
    """One for each way to install it: a project alone, then with each extra; each final Docker stage."""
    plans = _read(read_text(path), path)
    if len(plans) > MAX_PLANS:
        raise InputError(f"{path} has more than {MAX_PLANS} extras, groups or stages")
    return plans


def _read(text: str, path: Path) -> list[InstallPlan]:
    def has(pattern: str) -> bool:
        return re.search(rf"^[ \t]*(?:{pattern})", text, re.MULTILINE | re.IGNORECASE) is not None

    if re.match(r"#!.*\b(ba|da|z)?sh\b", text) or path.suffix in (".sh", ".bash"):
        return _read_script(text, path)
    # A template's FROM line may hold anything, so its RUN lines count too.
    is_template = has(r"(?-i:FROM)[ \t]") and has(r"(?-i:RUN)[ \t]")
    if is_template or has(r"FROM[ \t]+(--\S+[ \t]+)*\S+([ \t]+AS[ \t]+\S+)?[ \t]*(#.*)?$"):
        from envcheck.requirements.dockerfile import read_dockerfile

        return read_dockerfile(text, path)
    if has(r"(from|import)[ \t]+(setuptools|distutils)\b") and not has(r"\[build-system\]"):
        from envcheck.requirements.setup_py import read_setup

        return read_setup(text, path)
    if has(r"\[\[packages?\]\]"):
        from envcheck.requirements.lock_files import read_lock_file

        return read_lock_file(text, path)
    if has(r"\[(project|build-system|dependency-groups|tool)[.\]]"):
        from envcheck.requirements.pyproject import read_pyproject

        return read_pyproject(text, path)
    if has(r"\[(options|metadata)[.\]]"):
        raise InputError(f"{path} is a setup.cfg, which is not read; name its requirements as specs")
    if has(r"dependencies[ \t]*:"):
        from envcheck.requirements.conda_file import read_environment

        return read_environment(text, path)
    if has(r"[^#\n]*(\bpip[\d.]*|\$\{?\w+\}?\"?)([ \t]+-\S+)*[ \t]+(install|sync)\b"):
        return _read_script(text, path)
    from envcheck.requirements.pip_file import read_pip_file

    return read_pip_file(text, path)


def _read_script(text: str, path: Path) -> list[InstallPlan]:
    from envcheck.requirements.install_script import read_script  # loads tree-sitter

    return read_script(text, path)
