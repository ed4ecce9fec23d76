"""install.sh with real uv and real pip, on a wheel, a source, a commit and a checkout."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from uv import find_uv_bin

import envcheck
from envcheck.errors import InputError
from envcheck.locking import files, record
from envcheck.locking.make import write_lock
from envcheck.locking.options import LockOptions
from envcheck.locking.pins import Pin
from envcheck.locking.request import Request
from envcheck.locking.resolver import Resolution
from envcheck.locking.search import judged
from envcheck.records.facts import Facts, Gpu, Machine

PYTHON = "{}.{}".format(*sys.version_info)
ODD = "it's $(touch pwned) #1 [a]"
# A build back end. The module that it builds says which release built it, and what that saw.
BACKEND = """
import importlib.util, os, pathlib, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None, editable=False):
    name = pathlib.Path("NAME").read_text()
    saw = [RELEASE, bool(importlib.util.find_spec("plain")), os.environ.get("FLASH_ATTN_CUDA_ARCHS")]
    file = f"{name}-1.0-py3-none-any.whl"
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(os.path.join(wheel_directory, file), "w") as wheel:
        wheel.writestr(f"{name}.py", f"BUILD = {[*saw, editable]}")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1.0\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return file

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    return build_wheel(wheel_directory, editable=True)
"""


def project(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "NAME").write_text(name)
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n'
    )
    return folder


def served(server, path, data):
    server.files[path], server.dates[path] = data, "2020-01-01"
    return (f"sha256:{hashlib.sha256(data).hexdigest()}",)


def wheel(server, name, version, code=""):
    path = server.put(f"simple/{name}", name, version)
    data = io.BytesIO(server.files[path])
    with zipfile.ZipFile(data, "a") as archive:
        archive.writestr(f"{name}.py", code)
    return Pin(name, version, served(server, path, data.getvalue()))


def source(server, folder, name, **fields):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.add(project(folder / name, name), f"{name}-1.0")
    hashes = served(server, f"/simple/{name}/{name}-1.0.tar.gz", data.getvalue())
    return Pin(name.replace("_", "-"), "1.0", hashes, kind="source", **fields)


@pytest.fixture
def pins(server, tmp_path, monkeypatch):
    """One of each kind. Each is to be built by backend 1.0, though 2.0 is out."""
    backend, _ = (wheel(server, "backend", one, f"RELEASE = {one!r}{BACKEND}") for one in ("1.0", "2.0"))
    wheel(server, "plain", "2.0")
    upstream = project(tmp_path / "upstream", "fetched")
    git = ["git", "-C", upstream, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "a"]):
        subprocess.run([*git, *command], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    project(tmp_path / "repo" / ODD, "mine")
    (tmp_path / "repo/pyproject.toml").write_text('[tool.uv]\noverride-dependencies = ["plain>=2"]\n')
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/undated")
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("UPSTREAM", str(upstream).lstrip("/"))
    monkeypatch.chdir(tmp_path / "repo")
    built = {"build_requires": (backend,)}
    return [
        Pin("mine", "1.0", kind="checkout", path=ODD, editable=True, **built),
        Pin("fetched", "1.0", url=f"git+file://localhost/${{UPSTREAM}}@{commit}", kind="git", **built),
        source(server, tmp_path, "archived", **built),
        wheel(server, "plain", "1.0"),
    ]


def write(pins, out, root="..", python=PYTHON):
    gpus = (Gpu("A10", capability="8.6"),)
    target = Facts({}, python=python, machine=Machine("Linux", "x86_64", "2.35", vendor="nvidia", gpus=gpus))
    options = LockOptions(Request(()), target, (), None, print)
    stack = judged(options, Resolution({pin.name: pin for pin in pins}))
    return write_lock(stack, Path(out), None, repository=record.Repository(root, ("mine",)))


@pytest.fixture
def venv(tmp_path):
    folder = tmp_path / "my venv"
    subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, folder], check=True)
    return folder


def run(script, *arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    variables = {**inherited, "UV": find_uv_bin(), **{name: str(value) for name, value in variables.items()}}
    return subprocess.run([script, *arguments], env=variables, capture_output=True, text=True, check=False)


def builds(venv, *names):
    code = "import json, sys; print(json.dumps([__import__(name).BUILD for name in sys.argv[1:]]))"
    return json.loads(subprocess.check_output([venv / "bin/python", "-c", code, *names]))


def is_empty(venv):
    return not list(venv.glob("lib/*/site-packages/*.dist-info"))


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_every_kind_is_installed_and_built_apart_by_its_pinned_tools(pins, venv, tmp_path, installer):
    write(pins, f"{ODD} lock")
    if installer == "pip":
        subprocess.run([venv / "bin/python", "-m", "ensurepip"], check=True, capture_output=True)
    uv = find_uv_bin() if installer == "uv" else "there-is-no-uv"
    done = run(f"./{ODD} lock/install.sh", VIRTUAL_ENV=venv, UV=uv)
    assert done.returncode == 0, done.stderr
    assert f"[4/4] mine from the checkout, with {installer}" in done.stderr
    apart = ["1.0", False, None]
    assert builds(venv, "archived", "fetched", "mine") == [[*apart, False], [*apart, False], [*apart, True]]
    assert list(venv.glob("lib/*/site-packages/plain-1.0.dist-info"))
    assert not list(venv.glob("lib/*/site-packages/backend*")) + list(tmp_path.rglob("pwned"))


def test_cuda_is_compiled_beside_the_installed_stack_for_the_locks_gpus(pins, server, venv, tmp_path):
    kernels = source(server, tmp_path, "kernels", build_requires=pins[0].build_requires, compiles_cuda=True)
    write([kernels, pins[-1]], "lock")
    (tmp_path / "cuda/bin").mkdir(parents=True)
    (tmp_path / "cuda/bin/nvcc").touch(mode=0o755)
    done = run("lock/install.sh", VIRTUAL_ENV=venv, CUDA_HOME=tmp_path / "cuda")
    assert done.returncode == 0, done.stderr
    assert builds(venv, "kernels") == [["1.0", True, "80", False]]


def test_a_source_that_differs_from_its_hash_stops_the_install(pins, venv):
    write([replace(pins[2], hashes=("sha256:" + "0" * 64,)), *pins[:2], pins[3]], "lock")
    done = run("lock/install.sh", VIRTUAL_ENV=venv)
    assert done.returncode
    assert "step 2 did not finish" in done.stderr and "[3/4]" not in done.stderr


@pytest.mark.parametrize(
    ("python", "folder", "arguments", "says"),
    [
        ("3.99", ".", (), "the lock is for Python 3.99"),
        (PYTHON, "lock", (), "run this from the repository's root"),
        (PYTHON, ".", ("5",), "no option or step 5"),
        (PYTHON, ".", ("--pip",), "has no pip"),
        (PYTHON, ".", ("--python", "gone"), "gone does not run"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_installed(
    pins, venv, monkeypatch, python, folder, arguments, says
):
    write(pins, "lock", python=python)
    script = Path("lock/install.sh").absolute()
    monkeypatch.chdir(folder)
    done = run(script, *arguments, VIRTUAL_ENV=venv)
    assert (done.returncode, says in done.stderr, is_empty(venv)) == (2, True, True), done.stderr


def test_a_python_that_is_no_environment_is_left_alone(pins, tmp_path):
    write(pins, "lock")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(Path(sys.executable).resolve())
    if Path(sys.base_prefix, "conda-meta").is_dir():
        pytest.skip("this Python is conda's, which is an environment")
    done = run("lock/install.sh", PATH=f"{tmp_path}/bin:{os.defpath}", UV="false")
    assert (done.returncode, "no environment is active" in done.stderr) == (2, True)


def test_requirements_txt_is_whole_with_sources_and_else_says_first_that_it_is_partial(pins, venv):
    write(pins[2:], "whole")
    sync = [find_uv_bin(), "pip", "sync", "--no-config", "--python", venv, "whole/requirements.txt"]
    subprocess.run(sync, check=True, capture_output=True)
    assert builds(venv, "archived")
    assert "partial" not in Path("whole/requirements.txt").read_text()
    write(pins, "lock")
    assert "partial: it lacks fetched, mine" in Path("lock/requirements.txt").read_text().splitlines()[0]


def test_the_folder_gives_back_every_pin_and_diff_sees_them(pins):
    write(pins, "lock")
    write(pins[2:], "other")
    written = record.read_record(Path("lock"))
    assert [step.kind for step in written.steps] == ["wheel", "source", "git", "checkout"]
    assert files.read_locked_pins(Path("lock"), written) == {pin.name: pin for pin in pins}
    assert {change.name for change in envcheck.diff("other", "lock").changes} == {"fetched", "mine"}


def test_the_printed_install_command_works_from_outside_the_repository(pins, venv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, install, build, _ = write([pins[0]], "-a lock", root="../repo").lock.next_steps
    assert build.endswith("-f './-a lock'/Dockerfile --build-context lock='./-a lock' repo")
    assert run("sh", "-c", install, VIRTUAL_ENV=venv).returncode == 0
    assert builds(venv, "mine")


def test_verify_installs_every_step_from_any_folder(pins, tmp_path, monkeypatch):
    write(pins, "lock")
    monkeypatch.chdir(tmp_path)
    install, imports = envcheck.verify("repo/lock", python=sys.executable, stages=["imports"]).stages
    assert (install.status, imports.status, imports.detail) == ("passed", "passed", "Imported mine.")
    shutil.move("repo/lock", "moved")
    with pytest.raises(InputError, match="run this from its root"):
        envcheck.verify("moved", python=sys.executable)


def test_a_line_break_in_a_path_is_refused(pins):
    with pytest.raises(InputError, match="control character"):
        write([replace(pins[0], path="a\nb")], "lock")
    assert not Path("lock").exists()
