"""Everything that these tests try to change, end or reach is made by the tests themselves."""

import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import envcheck
from envcheck.errors import InputError
from envcheck.sandbox.refusal import way_on
from envcheck.sandbox.running import start
from envcheck.sandbox.spec import Spec

GIB = 2**30


def spec_of(script, folder, **more):
    settings = {"memory_bytes": GIB, "layer_bytes": GIB // 16, "kept": [str(folder), sys.prefix], **more}
    return Spec(["bash", "-c", script], str(folder), {"PATH": os.environ["PATH"]}, **settings)


def run(script, folder, pipes=None, **more):
    output = []
    pipes = pipes or {}
    with start(spec_of(script, folder, pipes=list(pipes), **more), output.append, pipes) as running:
        while running.wait(0.1):
            pass
    return running.exit_code, b"".join(output).decode()


def alive(marker):
    """The test's own processes, by a word on their command line."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] if path.read_bytes().startswith(marker.encode()) else []
        except OSError:
            continue
    return found


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def elsewhere():
    """A folder that is neither kept nor under /tmp, as ~/data is."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def test_changes_to_the_project_show_inside_and_are_thrown_away(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/step-500").write_text("weights")
    (tmp_path / "train.py").write_text("old")
    script = "set -e; rm -rf checkpoints; echo new > train.py; mkdir out; ls; cat train.py"
    assert run(script, tmp_path) == (0, "out\ntrain.py\nnew\n")
    assert (tmp_path / "checkpoints/step-500").read_text() == "weights"
    assert (tmp_path / "train.py").read_text() == "old"
    assert not (tmp_path / "out").exists()


def test_other_folders_are_seen_and_left_as_they_were(tmp_path, elsewhere):
    (elsewhere / "rows.jsonl").write_text("row\n")
    assert run(f"cat {elsewhere}/rows.jsonl; rm -r {elsewhere}", tmp_path)[1].startswith("row\n")
    assert (elsewhere / "rows.jsonl").exists()


def test_a_folder_may_have_commas_and_colons_in_its_name(tmp_path):
    project = tmp_path / "lr=1e-6,beta:0 b"
    project.mkdir()
    (project / "file").write_text("here")
    assert run("cat file", project) == (0, "here")


def test_tmp_is_its_own_apart_from_the_kept_folders(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "beside").touch()
    assert run("ls ..", tmp_path / "project") == (0, "project\n")


def test_the_layer_has_a_limit(tmp_path):
    code, output = run("head -c 100M /dev/zero > big", tmp_path)
    assert code == 1 and "No space left" in output


def test_a_process_outside_cannot_be_ended(tmp_path):
    with subprocess.Popen(["sleep", "60"]) as outside:
        code, _ = run(f"kill -9 {outside.pid}", tmp_path)
        assert code == 1 and outside.poll() is None
        outside.kill()


@pytest.mark.parametrize("kind", ["tcp", "abstract", "in project", "elsewhere"])
def test_a_listener_outside_cannot_be_reached(kind, elsewhere):
    project = elsewhere / "project"
    project.mkdir()
    family, address = {
        "tcp": (socket.AF_INET, ("127.0.0.1", 0)),
        "abstract": (socket.AF_UNIX, f"\0{elsewhere.name}"),
        "in project": (socket.AF_UNIX, str(project / "agent.sock")),
        "elsewhere": (socket.AF_UNIX, str(elsewhere / "agent.sock")),
    }[kind]
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        client = f"import socket; socket.socket({int(family)}).connect({listener.getsockname()!r})"
        (project / "client.py").write_text(client)
        assert subprocess.run([sys.executable, project / "client.py"]).returncode == 0
        code, output = run(f"{sys.executable} client.py", project)
    assert code == 1 and "ConnectionRefusedError" in output


def test_its_own_loopback_works_under_its_host_name(tmp_path):
    (tmp_path / "both.py").write_text(
        "import socket\n"
        "server = socket.create_server(('', 29500))\n"
        "socket.create_connection((socket.gethostname(), 29500))\n"
    )
    assert run(f"{sys.executable} both.py", tmp_path) == (0, "")


def test_it_has_no_device_but_the_harmless_ones(tmp_path):
    names = "fd full null ptmx pts random shm stderr stdin stdout urandom zero"
    assert run("ls /dev", tmp_path)[1].split() == names.split()


def test_the_kernels_settings_are_read_only(tmp_path):
    assert run("test -w /proc/sys/vm/swappiness || test -w /sys/kernel", tmp_path)[0] == 1


def test_hidden_files_are_empty_and_planted_files_are_only_inside(tmp_path):
    (tmp_path / "token").write_text("made-up")
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys/id").write_text("made-up")
    hidden = [str(tmp_path / "token"), str(tmp_path / "keys"), str(tmp_path / "absent")]
    script = "umount token keys 2>/dev/null; cat token planted; ls keys"
    assert run(script, tmp_path, hidden=hidden, files={str(tmp_path / "planted"): "hook"}) == (0, "hook")
    assert not (tmp_path / "planted").exists()


def test_only_a_named_pipe_that_was_asked_for_leads_out(tmp_path):
    os.mkfifo(tmp_path / "events")
    os.mkfifo(tmp_path / "other")
    other = os.open(tmp_path / "other", os.O_RDWR | os.O_NONBLOCK)
    got = []
    run("echo event > events; echo leak 1<> other", tmp_path, {str(tmp_path / "events"): got.append})
    assert got == [b"event\n"]
    with pytest.raises(BlockingIOError):
        os.read(other, 10)
    os.close(other)


@pytest.mark.parametrize("isolated", [True, False])
def test_no_process_or_planted_file_is_left_behind(tmp_path, isolated):
    marker = f"left-{os.getpid()}-{isolated}"
    script = f"(setsid bash -c 'trap \"\" TERM HUP; exec -a {marker} sleep 100' &); sleep 100"
    wanted = spec_of(script, tmp_path, isolated=isolated, files={str(tmp_path / "planted"): "hook"})
    with start(wanted, print, {}):
        until(lambda: alive(marker))
    assert not alive(marker) and not (tmp_path / "planted").exists()


@pytest.mark.parametrize("isolated", [True, False])
def test_no_process_outlives_an_envcheck_that_is_killed(tmp_path, isolated):
    marker = f"orphan-{os.getpid()}-{isolated}"
    wanted = spec_of(f"exec -a {marker} sleep 100", tmp_path, isolated=isolated)
    program = (
        "from envcheck.sandbox.running import *\n"
        f"with start({wanted!r}, print, {{}}) as running: running.wait(100)"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as owner:
        until(lambda: alive(marker))
        owner.send_signal(signal.SIGKILL)
    until(lambda: not alive(marker))


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        (f"{sys.executable} -c 'import time; x = b\"x\" * 2**28; time.sleep(60)'", "0.2 GiB of memory"),
        ("for i in $(seq 30); do sleep 60 & done; wait", "20 threads"),
    ],
)
def test_a_passed_limit_is_named(tmp_path, script, limit):
    with start(spec_of(script, tmp_path, memory_bytes=GIB // 5, threads=20), print, {}) as running:
        until(lambda: running.passed_limit(running.processes()) == limit)


@pytest.mark.skipif(os.getuid() != 0, reason="as any other user, every test here shows it")
def test_a_user_who_is_not_root_can_write_in_a_shared_project(elsewhere):
    shutil.copytree(Path(envcheck.__file__).parent / "sandbox", elsewhere / "envcheck/sandbox")
    for name in ("__init__.py", "errors.py", "secrets.py"):
        shutil.copy(Path(envcheck.__file__).with_name(name), elsewhere / "envcheck")
    project = elsewhere / "lab/project"
    (project / "outputs").mkdir(parents=True)
    for folder in (elsewhere, project, project / "outputs"):
        folder.chmod(0o777)
    wanted = spec_of("id -u; echo saved > outputs/model; cat outputs/model", project, kept=[str(project)])
    program = (
        "from envcheck.sandbox.running import *\n"
        f"with start({wanted!r}, lambda data: os.write(1, data), {{}}) as running: running.wait(30)"
    )
    done = subprocess.run(
        ["/usr/bin/python3", "-c", program], cwd=elsewhere, user=4321, group=4321, capture_output=True, env={}
    )
    assert (done.stdout, done.stderr) == (b"4321\nsaved\n", b"")
    assert not (project / "outputs/model").exists()


def test_a_refusal_runs_nothing_and_names_the_way_on(tmp_path, monkeypatch):
    refusing = tmp_path / "unshare"
    refusing.write_text("#!/bin/sh\necho 'unshare: unshare failed: Operation not permitted' >&2; exit 1")
    refusing.chmod(0o755)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: str(refusing))
    with pytest.raises(InputError, match=r"(?s)nothing was run: unshare: unshare failed.*--no-sandbox"):
        run("touch ran", tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "content", "advice"),
    [
        (".dockerenv", "", "seccomp=unconfined"),
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "restrict_unprivileged_userns=0"),
        ("proc/sys/user/max_user_namespaces", "0\n", "compute node"),
        ("nothing", "", "from 5.11 on"),
    ],
)
def test_the_way_on_fits_the_host(tmp_path, monkeypatch, file, content, advice):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(platform, "release", lambda: "4.18.0-513.el8.x86_64")
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(content)
    assert advice in way_on(tmp_path)
