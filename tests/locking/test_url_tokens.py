"""A token in a URL's path is never written into a lock."""

from pathlib import Path

import pytest

from envcheck.errors import InputError
from envcheck.locking.url_tokens import may_hold_token

TOKEN = "MADEUPdownloadtoken"


@pytest.mark.parametrize("token", [TOKEN, "t/ab-1x2y3z", "00000000-1111-2222-3333-444444444444"])
@pytest.mark.parametrize("line", ["{spec}", "einops\n-c limits.txt"])
def test_a_wheels_url_with_a_token_is_refused_unquoted(lock, server, token, line):
    spec = f"myreward @ {server.url}{server.put(token, 'myreward', '1.0')}"
    Path("limits.txt").write_text(spec)
    Path("wanted.txt").write_text(line.format(spec=spec))
    with pytest.raises(InputError, match=r"Put \$\{WHEEL_TOKEN\} in place") as raised:
        lock("wanted.txt", gpu="none")
    assert token not in str(raised.value) and not Path("out").exists()


def test_so_is_one_that_another_wheel_requires(lock, server):
    inner = server.url + server.put(TOKEN, "inner", "1.0")
    outer = server.url + server.put("files", "outer", "1.0", f"inner @ {inner}")
    with pytest.raises(InputError, match="URL of inner may hold a token"):
        lock(f"outer @ {outer}", gpu="none")
    assert not Path("out").exists()


def test_so_is_a_mirror(lock, server, monkeypatch):
    monkeypatch.setenv("ENVCHECK_TORCH_INDEX", f"{server.url}/{TOKEN}")
    with pytest.raises(InputError, match="looks like a token"):
        lock("torch", torch_backend="cu126")


def test_a_variable_in_its_place_is_locked_as_written(lock, server, monkeypatch):
    url = server.url + server.put(TOKEN, "myreward", "1.0").replace(TOKEN, "${WHEEL_TOKEN}")
    monkeypatch.setenv("WHEEL_TOKEN", TOKEN)
    Path("wanted.txt").write_text(f"myreward @ {url}\n")
    report = lock("wanted.txt", gpu="none")
    assert url in Path("out/requirements.txt").read_text()
    assert TOKEN not in repr(report) + "".join(path.read_text() for path in Path("out").iterdir())


@pytest.mark.parametrize(
    "folder",
    [
        f"https://wheels.vllm.ai/{'0123456789' * 4}",
        "https://github.com/Dao-AILab/flash-attention/releases/download/v2.8.3",
        "https://mirror.example.org/pytorch-wheels/torch-2.8.0%2Bcu126",
    ],
)
def test_public_and_ordinary_folders_are_no_tokens(folder):
    assert not may_hold_token(f"{folder}/flash_attn-2.8.3+cu12torch2.8cxx11abiTRUE-py3-none-any.whl")
