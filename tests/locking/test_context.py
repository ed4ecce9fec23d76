"""What of a repository reaches its image, by the real tar command of apptainer.def and by the ignore file."""

import os
import re
import subprocess
import tarfile
from fnmatch import fnmatchcase

import pytest

from envcheck.locking.apptainer import apptainer_def
from envcheck.locking.context import context_of, dockerignore
from envcheck.locking.pins import Pin
from envcheck.locking.steps import steps_of
from envcheck.records.facts import Facts, Machine

CODE = {
    *("pyproject.toml", "README.md", "configs/grpo.yaml", "scripts/it's $(touch pwned) {{ a }}.sh"),
    *("pkg/__init__.py", "pkg/data/loader.py", "pkg/models/small.json", "pkg/utils/checkpoint/fsdp.py"),
    *("pkg/version/version", "pkg/secrets.py", "pkg/wandb/__init__.py", "examples/data/prepare.py"),
    *("-rf/a.py", "$(touch pwned) {{ a }}/a.py"),
}
PRIVATE = {
    *(".env", "pkg/.env.local", "configs/prod.env", "configs/secrets.yaml", "configs/mine.yaml", "notes.md"),
    *("data/train.json", "data/make.py", "examples/data/rows.jsonl", "scripts/[1] train-data/rows.csv"),
    *("checkpoints/config.json", "qwen/config.json", "qwen/model.safetensors", "pkg/weights.pt"),
    *("py311/pyvenv.cfg", "py311/lib/site.py", "lock/requirements.txt", "configs/local/keys.txt"),
}
MADE_LATER = {"my-run/step1/optimizer.state", "scripts/out/checkpoint-500/args.json", "scripts/.env"}


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def by_tar(root, context):
    steps = steps_of([Pin("pkg", "1", kind="checkout", path=".")])
    text = apptainer_def(Facts({}, python="3.12", machine=Machine("Linux")), steps, "..", context)
    assert "{{" not in text
    setup = re.search(r"^%setup\n(.*?)^%", text, re.DOTALL | re.MULTILINE)[1]
    variables = {"APPTAINER_ROOTFS": str(root.parent), "PATH": os.environ["PATH"]}
    subprocess.run(["sh", "-ec", setup], cwd=root / "lock", env=variables, check=True)
    assert not list(root.rglob("pwned"))
    with tarfile.open(root.parent / "workspace.tar") as archive:
        return {member.name for member in archive if member.isfile()}


def by_ignore_file(root, context):
    """As Docker reads it: the last line that matches a path, or a folder above it, decides."""
    lines = [line for line in dockerignore(context).splitlines() if line and not line.startswith("#")]

    def matches(pattern, parts):
        if pattern.startswith("**/"):
            return any(fnmatchcase(part, pattern[3:]) for part in parts)
        wanted = pattern.split("/")
        return len(wanted) <= len(parts) and all(map(fnmatchcase, parts, wanted))

    def is_copied(path):
        return [line for line in lines if matches(line.lstrip("!"), path.parts)][-1].startswith("!")

    paths = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    return {str(path) for path in paths if is_copied(path)}


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "repo"
    touch(folder, CODE | PRIVATE)
    (folder / "configs/rows.json").write_bytes(b" " * 2**21)
    (folder / ".gitignore").write_text("mine.yaml\n")
    (folder / ".dockerignore").write_text("# mine\n*.md\n/configs/local/\nscripts\n!scripts\n")
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


@pytest.mark.parametrize("copied", [by_tar, by_ignore_file])
def test_the_code_is_copied_and_no_secret_data_or_checkpoint_even_if_made_later(root, copied):
    context = context_of(root, ["."], root / "lock")
    touch(root, MADE_LATER)
    assert copied(root, context) == CODE


@pytest.mark.parametrize("copied", [by_tar, by_ignore_file])
def test_of_a_nested_project_only_its_folder_and_the_readme_are_copied(root, copied):
    nested = {"src/data/setup.py", "src/data/trainer/grpo.py"}
    touch(root, {*nested, "src/data/outputs/a.json", "src/other.py"})
    context = context_of(root, ["src/data"], root / "lock")
    assert copied(root, context) == {*nested, "README.md", "pyproject.toml"}


def test_installing_the_checkout_and_training_do_not_change_the_lock(root):
    before = context_of(root, ["."], root / "lock")
    touch(root, {"pkg.egg-info/PKG-INFO", "build/lib/a.py", "pkg/__pycache__/a.pyc", "wandb/a", "outputs/a"})
    assert context_of(root, ["."], root / "lock") == before
