"""Packages with no wheel: from an index, from git and from a folder. Their build code marks that it ran."""

import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.errors import InputError
from envcheck.locking.commits import GitSource
from envcheck.locking.files import read_locked_pins
from envcheck.locking.record import read_record

BACK_END = """
import pathlib
pathlib.Path({mark!r}).touch()
def prepare_metadata_for_build_wheel(out, settings=None):
    folder = pathlib.Path(out, "secretive-1.0.dist-info")
    folder.mkdir()
    metadata = "Metadata-Version: 2.1\\nName: secretive\\nVersion: 1.0\\nRequires-Dist: ninja"
    (folder / "METADATA").write_text(metadata)
    return folder.name
"""


def pins():
    return read_locked_pins(Path("out"), read_record(Path("out")))


def finding(report, name):
    [found] = [one for one in report.findings if one.id == name]
    return found


@pytest.fixture
def mark(tmp_path):
    return tmp_path / "it-ran"


@pytest.fixture
def setup_py(mark):
    def text(name, version, *requires):
        call = f"setup(name={name!r}, version={version!r}, install_requires={list(requires)})"
        return f"from setuptools import setup\nopen({str(mark)!r}, 'w')\n{call}\n"

    yield text
    assert not mark.exists()


@pytest.fixture
def secretive(mark):
    """A project whose requirements only its own back end knows."""
    return {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
        '[project]\nname = "secretive"\nversion = "1.0"\ndynamic = ["dependencies"]\n',
        "own.py": BACK_END.format(mark=str(mark)),
    }


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def commit(folder, files, day="2025-01-01"):
    write(folder, files)
    variables = os.environ | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00:00Z")
    git = [
        "git",
        "-C",
        folder,
        "-c",
        "user.name=A",
        "-c",
        "user.email=a@example.org",
        "-c",
        "commit.gpgsign=0",
    ]
    for words in ("init -b main", "add -A", "commit -m change", "rev-parse HEAD"):
        done = subprocess.run(
            [*git, *words.split()], env=variables, capture_output=True, text=True, check=True
        )
    return done.stdout.strip()


def test_a_source_is_pinned_by_hash_with_its_requirements_and_build_tools(lock, server, setup_py):
    path = server.publish_source("detect", "1.0", {"setup.py": setup_py("detect", "1.0", "einops")})
    assert lock("detect", gpu="none").lock.packages == {"detect": "1.0", "einops": "1.0"}
    pin = pins()["detect"]
    assert (pin.kind, pin.hashes) == ("source", (f"sha256:{server.digest(path)}",))
    assert {one.spec for one in pin.build_requires if one.hashes} == {"setuptools==1.0", "wheel==1.0"}


def test_a_dependency_without_a_wheel_does_not_send_its_user_back(lock, server, setup_py):
    files = {
        "setup.py": setup_py("oss", "2.0").replace("[]", "computed()"),
        "PKG-INFO": "Metadata-Version: 1.1\nName: oss\nVersion: 2.0\n",
        "oss.egg-info/PKG-INFO": "Metadata-Version: 1.1\nName: oss\nVersion: 2.0\n",
        "oss.egg-info/requires.txt": "einops\n\n[docs]\nninja\n",
    }
    server.publish_source("oss", "2.0", files)
    server.publish("oss", "0.1")
    server.publish("trainer", "1.0")
    server.publish("trainer", "4.0", "oss")
    assert lock("trainer", gpu="none").lock.packages == {"trainer": "4.0", "oss": "2.0", "einops": "1.0"}


def test_a_package_that_comes_compiled_is_not_built_for_want_of_a_wheel(lock, server, setup_py):
    server.publish("fast", "1.0", tag="cp312-cp312-manylinux_2_28_x86_64")
    server.publish("fast", "2.0", tag="cp313-cp313-manylinux_2_28_x86_64")
    path = server.publish_source("fast", "2.0", {"setup.py": setup_py("fast", "2.0")})
    assert lock("fast", gpu="none").lock.packages == {"fast": "1.0"}
    assert server.fetched.count(path) <= 1  # uv's own look at it


def test_what_compiles_against_torch_takes_the_libraries_of_its_cuda(lock, server):
    metadata = "Metadata-Version: 2.1\nName: engine\nVersion: 1.0\nRequires-Dist: engine_cu13==1.0\n"
    server.publish_source("engine", "1.0", {"setup.py": "import torch\n", "PKG-INFO": metadata})
    for cuda in (12, 13):
        server.publish(f"engine-cu{cuda}", "1.0")
    packages = lock("torch==2.8.0", "engine").lock.packages
    assert "engine-cu12" in packages and "engine-cu13" not in packages
    assert pins()["engine"].compiles_cuda


def test_build_code_runs_only_for_the_package_that_build_names(lock, server, secretive, mark):
    server.publish_source("secretive", "1.0", secretive)
    assert "--build secretive" in finding(lock("secretive", gpu="none"), "no-working-lock").detail
    assert not mark.exists()
    assert lock("secretive", gpu="none", build=["secretive"]).lock.packages["ninja"] == "1.0"
    assert mark.exists()
    assert lock("secretive", gpu="none", out="other").fails()


def test_a_checkouts_build_code_runs_only_under_build_too(lock, secretive, mark):
    write("work", secretive)
    with pytest.raises(InputError, match="--build secretive"):
        lock("./work", gpu="none")
    assert not mark.exists()
    report = lock("./work", gpu="none", build=["secretive"])
    assert report.lock.packages == {"secretive": "1.0", "ninja": "1.0"}
    assert "lock-unread-source" not in [one.id for one in report.findings]


def test_an_archives_url_is_pinned_by_hash(lock, server, setup_py):
    path = server.publish_source("detect", "1.0", {"setup.py": setup_py("detect", "1.0", "einops")})
    assert lock(f"detect @ {server.url}{path}", gpu="none").lock.packages == {
        "detect": "1.0",
        "einops": "1.0",
    }
    assert (pins()["detect"].url, pins()["detect"].hashes) == (
        server.url + path,
        (f"sha256:{server.digest(path)}",),
    )


def test_a_branch_is_pinned_to_its_commit_of_the_day_and_stays_there(lock, tmp_path, setup_py):
    first = commit("lib", {"py/setup.py": setup_py("mylib", "1.0", "einops")})
    second = commit("lib", {"py/setup.py": setup_py("mylib", "2.0", "ninja")}, "2025-06-01")
    url = f"git+file://{tmp_path}/lib"
    spec = f"{url}@main#subdirectory=py"  # its name is the package's, not the repository's
    assert lock(spec, gpu="none", as_of="2025-03-01").lock.packages == {"einops": "1.0", "mylib": "1.0"}
    assert pins()["mylib"].url == f"{url}@{first}#subdirectory=py"
    assert lock(spec, gpu="none").lock.packages["mylib"] == "1.0"
    assert lock(spec, gpu="none", upgrade=True).lock.packages == {"ninja": "1.0", "mylib": "2.0"}
    assert pins()["mylib"].url == f"{url}@{second}#subdirectory=py"


def test_a_commits_version_steers_the_rest_and_its_own_git_sources_are_followed(
    lock, server, tmp_path, setup_py
):
    inner = commit("inner", {"setup.py": setup_py("inner", "1.0")})
    outer = commit(
        "outer", {"setup.py": setup_py("outer", "1.5.dev0", f"inner @ git+file://{tmp_path}/inner")}
    )
    server.publish("trainer", "1.0", "outer>=1")
    server.publish("trainer", "2.0", "outer>=2")
    report = lock("trainer", f"outer @ git+file://{tmp_path}/outer@{outer[:8]}", gpu="none")
    assert report.lock.packages == {"trainer": "1.0", "outer": "1.5.dev0", "inner": "1.0"}
    assert pins()["inner"].url.endswith(inner) and pins()["outer"].url.endswith(outer)


def test_a_commit_out_of_reach_is_locked_with_a_warning_and_a_branch_is_not(lock, tmp_path):
    url = f"mylib @ git+file://{tmp_path}/gone"
    assert (
        "nothing that it requires"
        in finding(lock(f"{url}@{'1' * 40}", gpu="none"), "lock-unread-source").title
    )
    with pytest.raises(InputError, match="names no commit"):
        lock(f"{url}@main", gpu="none")


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("@nope", "no branch, tag or commit nope"),
        ("@--help", "no git revision"),
        ("#subdirectory=..", "no folder"),
    ],
)
def test_a_git_url_that_leads_nowhere_is_refused(lock, tmp_path, setup_py, ending, message):
    commit("lib", {"setup.py": setup_py("mylib", "1.0")})
    with pytest.raises(InputError, match=message):
        lock(f"mylib @ git+file://{tmp_path}/lib{ending}", gpu="none")


def test_a_token_in_a_git_url_is_refused(lock, server):
    with pytest.raises(InputError, match="may hold a token") as raised:
        lock(f"mylib @ git+{server.url.replace('//', '//me:hunter2@')}/lib.git", gpu="none")
    assert "hunter2" not in str(raised.value)


@given(
    st.sampled_from(
        ["https://example.org/a/b.git", "ssh://git@example.org/a/b", "https://${TOKEN}@example.org/b"]
    ),
    st.from_regex(r"[a-z0-9][a-z0-9./_-]{0,12}", fullmatch=True),
    st.sampled_from(["", "py", "a/b"]),
)
def test_a_git_url_reads_back_as_it_was_written(repository, revision, folder):
    source = GitSource(repository, revision, folder)
    assert GitSource.from_url(source.url) == source
    assert GitSource.from_url(f"git+{repository}") == GitSource(repository)


def test_a_repositorys_own_package_outranks_its_namesake(lock, server, setup_py):
    server.publish("mytrainer", "9.0", "psutil")
    server.publish("plugin", "1.0", "mytrainer>=5")
    files = {
        "setup.sh": "cd src/trainer\npip install -e .\npip install plugin\n",
        "src/trainer/setup.py": setup_py("mytrainer", "0.1", "einops"),
    }
    write("work", files)
    assert lock("./work", gpu="none").lock.packages == {"einops": "1.0", "plugin": "1.0", "mytrainer": "0.1"}
    pin = pins()["mytrainer"]
    assert (pin.kind, pin.path, pin.editable) == ("checkout", "src/trainer", True)
    assert read_record(Path("out")).repository.root == "../work"


def test_an_old_repository_gets_the_releases_of_its_time_and_is_told_so(lock, server):
    server.publish("einops", "2.0", day="2026-01-01")
    commit("work", {"requirements.txt": "einops\n"}, "2025-02-03")
    commit("work", {"README.md": "We have moved.\n"}, "2026-06-01")
    report = lock("./work", gpu="none")
    assert report.lock.packages == {"einops": "1.0"}
    assert finding(report, "lock-of-its-time").title == "No release after 2025-02-03 was considered"
    assert lock("./work", gpu="none", latest=True, upgrade=True).lock.packages == {"einops": "2.0"}


def test_a_later_date_is_taken_only_if_need_be_and_with_a_warning(lock, server):
    server.publish("einops", "2.0", day="2026-01-01")
    commit("work", {"requirements.txt": "einops>=2\n"}, "2025-02-03")
    assert finding(lock("./work", gpu="none"), "lock-of-its-time").severity == "warning"


def test_a_repository_gets_a_python_that_its_pins_have_wheels_for(lock, server):
    server.publish("fast", "1.0", tag="cp310-cp310-manylinux_2_28_x86_64")
    write("work", {"requirements.txt": "fast==1.0\n"})
    assert "Python 3.10" in lock("./work", gpu="none", python_version=None).lock.target
