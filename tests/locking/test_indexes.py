"""A package comes from where the project's own installer would take it."""

import time
from pathlib import Path

import pytest

from envcheck import uv
from envcheck.errors import InputError

PROJECT = '[project]\nname = "run"\nversion = "1"\ndependencies = [{wanted}]\n'


@pytest.fixture
def team(server):
    """The team's index has myreward 1.0, and a stranger has put 9.0 on the public one."""
    server.publish("myreward", "9.0")
    server.put("team/myreward", "myreward", "1.0")
    return f"{server.url}/team"


def project(text, wanted='"myreward"'):
    Path("work").mkdir(exist_ok=True)
    Path("work/pyproject.toml").write_text(PROJECT.format(wanted=wanted) + text)
    return "work/pyproject.toml"


def explicit(url, source='{ index = "team" }'):
    index = f'[[tool.uv.index]]\nname = "team"\nurl = "{url}"\nexplicit = true\n'
    return f"[tool.uv.sources]\nmyreward = {source}\n{index}"


def test_a_package_tied_to_an_index_comes_from_there_and_the_rest_do_not(lock, server, team):
    server.put("team/einops", "einops", "7.0")
    report = lock(project(explicit(team), '"myreward", "einops"'), gpu="none")
    assert report.lock.packages == {"myreward": "1.0", "einops": "1.0"}
    assert "lock-needs-index" in [finding.id for finding in report.findings]


@pytest.mark.parametrize(("platform", "version"), [("linux", "1.0"), ("darwin", "9.0")])
def test_a_tie_holds_only_where_its_marker_does(lock, team, platform, version):
    source = f"""[{{ index = "team", marker = "sys_platform == '{platform}'" }}]"""
    assert lock(project(explicit(team, source)), gpu="none").lock.packages == {"myreward": version}


def test_a_tie_holds_for_a_package_that_only_another_requires(lock, server, team):
    server.publish("trainer", "1.0", "myreward")
    file = project(f'[tool.uv]\nconstraint-dependencies = ["myreward"]\n{explicit(team)}', '"trainer"')
    assert lock(file, gpu="none").lock.packages["myreward"] == "1.0"


def test_a_named_index_takes_its_credentials_from_uvs_variables(lock, server, monkeypatch):
    server.publish("myreward", "1.0")
    file = project(explicit(f"{server.url}/private"))
    with pytest.raises(InputError, match="the index team refused the credentials"):
        lock(file, gpu="none")
    monkeypatch.setenv("UV_INDEX_TEAM_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_TEAM_PASSWORD", "hunter2")
    assert lock(file, gpu="none").lock.packages == {"myreward": "1.0"}


def test_uvs_first_index_that_has_a_package_supplies_it(lock, team):
    file = project(f'[[tool.uv.index]]\nurl = "{team}"\n', '"myreward", "einops"')
    assert lock(file, gpu="none").lock.packages == {"myreward": "1.0", "einops": "1.0"}


def test_no_index_leaves_only_the_named_folder(lock, server, team):
    [(path, data)] = [each for each in server.files.items() if each[0].startswith("/team")]
    Path("wheels").mkdir()
    Path("wheels", Path(path).name).write_bytes(data)
    Path("r.txt").write_text("--no-index\n--find-links wheels\nmyreward\n")
    assert lock("r.txt", gpu="none").lock.packages == {"myreward": "1.0"}


@pytest.mark.parametrize("named_in", ["file", "pip"])
def test_pips_tie_is_refused_until_the_named_setting_decides(lock, server, team, monkeypatch, named_in):
    Path("r.txt").write_text(f"--extra-index-url {team}\nmyreward\n" if named_in == "file" else "myreward\n")
    if named_in == "pip":
        monkeypatch.delenv("UV_DEFAULT_INDEX")
        monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", team)
    with pytest.raises(InputError, match=r"myreward is on .* UV_INDEX_STRATEGY=first-index") as raised:
        lock("r.txt", gpu="none")
    assert "127.0.0.1" not in str(raised.value) and not Path("out").exists()
    monkeypatch.setenv("UV_INDEX_STRATEGY", "first-index")
    assert lock("r.txt", gpu="none").lock.packages == {"myreward": "1.0"}


def test_a_mirror_and_a_version_that_one_index_has_are_no_ties(lock, server, team):
    server.publish("einops", "2.0")
    server.put("team/einops", "einops", "1.0")
    Path("r.txt").write_text(f"--extra-index-url {team}\neinops\nmyreward==1.0\n")
    assert lock("r.txt", gpu="none").lock.packages == {"einops": "2.0", "myreward": "1.0"}


@pytest.mark.parametrize(
    ("status", "message"), [(401, "refused the credentials"), (403, "refused the credentials"), (503, "503")]
)
def test_an_extra_index_that_fails_is_named_and_never_passed_over(lock, server, status, message):
    Path("r.txt").write_text(f"--extra-index-url {server.url}/{status}\neinops\n")
    with pytest.raises(InputError, match=message) as raised:
        lock("r.txt", gpu="none")
    assert "the index of --extra-index-url" in str(raised.value)


def test_an_index_with_only_md5_gets_a_hash_that_installers_accept(lock, server, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{server.url}/md5")
    lock("einops", gpu="none", latest=True)
    digest = server.digest("/simple/einops/einops-1.0-py3-none-any.whl")
    assert Path("out/requirements.txt").read_text().endswith(f"einops==1.0 \\\n    --hash=sha256:{digest}\n")


def test_pre_admits_a_prerelease(lock, server):
    server.publish("einops", "2.0rc1")
    Path("r.txt").write_text("--pre\neinops\n")
    assert lock("r.txt", gpu="none").lock.packages == {"einops": "2.0rc1"}


def test_a_slow_index_shows_progress(lock, server, monkeypatch):
    answer = server.RequestHandlerClass.answer
    monkeypatch.setattr(
        server.RequestHandlerClass, "answer", lambda *given: (time.sleep(0.1), answer(*given))
    )
    monkeypatch.setattr(uv, "_SECONDS_BETWEEN_SIGNS", 0.05)
    lines = []
    lock("einops", gpu="none", progress=lines.append)
    assert any(line.startswith("Still waiting for the index") for line in lines)


def test_pytorchs_index_is_not_needed_where_the_default_has_that_build(lock, server):
    Path("r.txt").write_text("--index-url https://download.pytorch.org/whl/cu128\ntorch==2.8.0+cu128\n")
    assert lock("r.txt").lock.packages["torch"] == "2.8.0"
    assert "://" not in Path("out/requirements.txt").read_text()
