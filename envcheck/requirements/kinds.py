"""Tell a file's kind from its content, and read it."""

import os
import re
from difflib import get_close_matches
from pathlib import Path

from envcheck.catalog import index
from envcheck.errors import InputError, NoInstallFileError
from envcheck.notebooks.cells import read_notebook
from envcheck.records.installs import InstallPlan
from envcheck.requirements.checkouts import Checkouts
from envcheck.requirements.project import Project
from envcheck.requirements.project_files import read_setuptools
from envcheck.requirements.route import Route
from envcheck.requirements.spec import split_extras
from envcheck.text import read_text, refuse_if_long
from envcheck.versions import canonical

_ENDINGS = r"txt|in|toml|ya?ml|lock|py|sh|bash|cfg|md|rst|ipynb|json|sbatch|slurm"
# The start of a known file's name, then a slip: requirements.tx, pyproject.tml, requirments-dev.
_SLIPS = (
    r"^requ[ie]{0,2}r[a-z]*([-_](dev|train|gpu))?(\.\w+)?$"
    r"|^(pyproject|setup|pylock|environment)(\.\w+)?$"
)


def names_a_file(word: str) -> bool:
    """Whether a word on the command line is a file and not a spec. A missing file counts, for its error."""
    word = split_extras(word)[0]
    if word == "ruamel.yaml":
        return False
    looks_like_one = rf"/|\.({_ENDINGS})$|^dockerfile|^\.+$|{_SLIPS}"
    if "://" not in word and "@" not in word and re.search(looks_like_one, word, re.IGNORECASE):
        return True
    if os.path.isdir(word):  # noqa: PTH112 - Path's version raises on a long name
        return canonical(word) not in index.packages()
    is_dotted = re.fullmatch(r"[\w-]+\.[A-Za-z]+", word) is not None
    return os.path.isfile(word) or (is_dotted and bool(get_close_matches(word, os.listdir(), cutoff=0.8)))  # noqa: PTH113, PTH208


def read_plans(path: Path) -> list[InstallPlan]:
    """One for each way to install it: a project alone, then with each extra; each final Docker stage."""
    return read_route(path).every_plan()


def read_route(path: Path, gpu: str | None = None) -> Route:
    """`gpu` answers a notebook that asks which it has. Raises NoInstallFileError for another kind of file."""
    text = read_text(path)
    if notebook := read_notebook(text, str(path)):
        from envcheck.requirements.notebook import read_notebook_installs

        return Route.of_plans(path, read_notebook_installs(notebook, path, gpu))
    if path.name.endswith("ignore"):
        raise NoInstallFileError(f"{path} lists files to ignore, and installs nothing")
    if "[[package" not in text:
        refuse_if_long(text, path, "an install file")

    def has(pattern: str) -> bool:
        return re.search(rf"^[ \t]*(?:{pattern})", text, re.MULTILINE | re.IGNORECASE) is not None

    if re.match(r"#!.*\b(ba|da|z)?sh\b", text) or path.suffix in (".sh", ".bash", ".sbatch", ".slurm"):
        return _script(text, path)
    if path.suffix.lower() in (".md", ".rst") or path.name.upper() in ("README", "README.TXT"):
        from envcheck.requirements.readme import read_readme

        if plan := read_readme(text, path):
            return Route.of_plans(path, [plan])
        raise InputError(f"{path} has no install commands")
    # A template's FROM line may hold anything, so its RUN lines count too.
    is_template = has(r"(?-i:FROM)[ \t]") and has(r"(?-i:RUN)[ \t]")
    is_python = path.suffix == ".py"
    if not is_python and (
        is_template or has(r"FROM[ \t]+(--\S+[ \t]+)*\S+([ \t]+AS[ \t]+\S+)?[ \t]*(#.*)?$")
    ):
        from envcheck.requirements.dockerfile import read_dockerfile

        return Route.of_plans(path, read_dockerfile(text, path))
    if has(r"(from|import)[ \t]+(setuptools|distutils)\b") and not has(r"\[build-system\]"):
        from envcheck.requirements.setup_py import read_setup

        beside = read_setuptools(path.parent) if path.name == "setup.py" else None
        return Route.of_project(beside or read_setup(text, path))
    if has(r"\[\[packages?\]\]"):
        from envcheck.requirements.lock_files import LockFile

        lock, checkouts = LockFile(text, path), Checkouts()
        return Route(path, lambda extras: [checkouts.followed(lock.plan(extras))], lock.options, lock.options)
    if has(r"\[(project|build-system|dependency-groups|tool)[.\]]"):
        from envcheck.requirements.pyproject import read_pyproject

        return Route.of_project(read_pyproject(text, path))
    if has(r"\[(options|metadata)[.\]]") or path.name == "setup.cfg":
        from envcheck.requirements.setup_cfg import read_setup_cfg

        return Route.of_project(read_setup_cfg(text, path) or Project(path))
    is_yaml = path.suffix in (".yaml", ".yml")
    if re.search(r"^dependencies[ \t]*:", text, re.MULTILINE) or (
        has(r"dependencies[ \t]*:") and not is_yaml
    ):
        from envcheck.requirements.conda_file import read_environment

        return Route.of_plans(path, read_environment(text, path))
    if is_yaml or is_python or path.suffix == ".json":
        raise NoInstallFileError(f"{path} is no file of requirements, and installs nothing")
    if has(r"[^#\n]*(\bpip[\d.]*|\$\{?\w+\}?\"?)([ \t]+-\S+)*[ \t]+(install|sync)\b"):
        return _script(text, path)
    from envcheck.requirements.pip_file import read_pip_file

    return Route.of_plans(path, read_pip_file(text, path))


def _script(text: str, path: Path) -> Route:
    from envcheck.requirements.install_script import read_script  # loads tree-sitter

    return Route.of_plans(path, read_script(text, path))
