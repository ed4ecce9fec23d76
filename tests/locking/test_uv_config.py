"""The user's own index is used, and shows nowhere."""

from pathlib import Path

import pytest

from envcheck.errors import InputError

SETTINGS = {
    "pip.conf": "[global]\nindex-url = {url}\n",
    "config/uv/uv.toml": 'resolution = "lowest"\n[pip]\nindex-url = "{url}"\nemit-index-url = true\n',
    "pyproject.toml": '[[tool.uv.index]]\nurl = "{url}"\ndefault = true\n',
    "wanted.txt": "--index-url {url}\neinops\n",
}


@pytest.fixture
def private(server, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    server.publish("einops", "2.0")
    Path("wanted.txt").write_text("einops\n")
    return server.url.replace("//", "//me:hunter2@") + "/private"


@pytest.mark.parametrize("file", SETTINGS)
def test_a_private_index_is_honoured_and_does_not_leak(lock, private, file, tmp_path):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text("\ufeff" + SETTINGS[file].format(url=private), newline="\r\n")
    report = lock("wanted.txt", gpu="none")
    assert report.lock.packages == {"einops": "2.0"}
    output = repr(report) + "".join(path.read_text() for path in Path("out").iterdir())
    assert "hunter2" not in output and private.partition("@")[2].partition("/")[0] not in output


@pytest.mark.parametrize("variable", ["PIP_EXTRA_INDEX_URL", "PIP_INDEX_URL", "UV_DEFAULT_INDEX"])
def test_a_files_index_replaces_the_configured_ones(lock, private, server, monkeypatch, variable):
    server.put("own/einops", "einops", "1.5")
    Path("pip.conf").write_text(f"[global]\nindex-url = {private}\nextra-index-url = {server.url}/undated\n")
    monkeypatch.setenv(variable, f"{server.url}/simple")
    Path("wanted.txt").write_text(f"-i {server.url}/simple\n-i {server.url}/own\neinops\n")
    assert lock("wanted.txt", gpu="none").lock.packages == {"einops": "1.5"}
    Path("wanted.txt").write_text(f"-i {server.url}/own\nninja\n")
    assert "--index-url" in lock("wanted.txt", gpu="none").findings[0].fix


def test_a_failure_shows_neither_the_index_nor_its_password(lock, private, server, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{private}/token-in-path")
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError) as raised:
        lock("einops", gpu="none")
    assert not any(secret in str(raised.value) for secret in ("hunter2", "token-in-path", "127.0.0.1"))


def test_a_mirror_with_no_dates_is_still_held_to_the_day(lock, server, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{server.url}/undated")
    report = lock("torch", "einops", as_of="2025-09-01", gpu="none")
    assert report.lock.packages["torch"] == "2.8.0"
    assert [finding.id for finding in report.findings] == ["lock-undated-index"]


def test_pylock_is_refused_where_it_would_name_the_index(lock):
    with pytest.raises(InputError, match="without --pylock"):
        lock("einops", gpu="none", pylock=True)
    assert not Path("out").exists()


def test_a_failure_to_resolve_is_not_remembered(lock, server):
    assert lock("myreward", gpu="none", as_of="2025-09-01").fails()
    server.publish("myreward", "1.0")
    assert lock("myreward", gpu="none", as_of="2025-09-01").lock.packages == {"myreward": "1.0"}
