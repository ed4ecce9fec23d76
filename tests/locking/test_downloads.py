"""Files from outside the default index, against a local server."""

import re
from pathlib import Path

import pytest

from envcheck.catalog.builds import torch_build
from envcheck.catalog.flash_attn import official_wheels
from envcheck.errors import InputError
from envcheck.locking.pins import read_pins
from envcheck.records.facts import Facts, Machine, Package

ARM = "cp312-cp312-manylinux_2_28_aarch64"


def pins(name="requirements.txt"):
    return read_pins(Path("out", name).read_text())


def assert_fetched_and_hashed(server, name, path):
    assert pins()[name].url == server.url + path.replace("+", "%2B")
    assert pins()[name].hashes == (f"sha256:{server.digest(path)}",)
    assert path in server.fetched


def finding(report, name):
    [found] = [one for one in report.findings if one.id == name]
    return found


@pytest.fixture
def flash_attn(server):
    """PyPI's sdist, which is no archive here: opening or building it would fail."""
    path = "/simple/flash-attn/flash_attn-2.8.3.tar.gz"
    server.files[path], server.dates[path] = b"never built", "2025-08-15"
    version = "2.8.3+cu12torch2.8cxx11abiTRUE"
    return server.put("releases/v2.8.3", "flash-attn", version, "einops", tag="cp312-cp312-linux_x86_64")


@pytest.fixture
def arm(server):
    for version in ("2.10.0", "2.14.0"):
        server.publish("torch", version, tag=ARM)
    for name in ("torchvision", "torchaudio"):
        server.put(f"whl/cu126/{name}", name, "0.1+cu126")
    server.put("whl/cu126/torch", "torch", "2.10.0+cu126", tag="cp311-cp311-manylinux_2_28_aarch64")
    return server.put("whl/cu126/torch", "torch", "2.10.0+cu126", tag=ARM)


def test_arm_on_cuda_12_gets_pytorchs_own_build_and_never_the_cpu_one(lock, server, arm):
    assert not lock("torch", gpu="GH200", arch="aarch64", driver="550.54.14").fails()
    assert_fetched_and_hashed(server, "torch", arm)


def test_arm_gets_no_lock_where_that_build_cannot_be_reached(lock, server, arm, monkeypatch):
    monkeypatch.setenv("ENVCHECK_TORCH_INDEX", f"{server.url}/gone")
    report = lock("torch", gpu="GH200", arch="aarch64", driver="550.54.14")
    assert "cu126" in finding(report, "lock-unreachable").title
    assert report.fails() and not Path("out").exists()


def test_pytorchs_index_in_a_requirements_file_becomes_a_url(lock, server, arm):
    Path("r.txt").write_text("--extra-index-url https://download.pytorch.org/whl/cu126\ntorch==2.10.0\n")
    assert lock("r.txt", gpu="GH200", arch="aarch64").findings == ()
    assert_fetched_and_hashed(server, "torch", arm)


def test_a_file_that_differs_from_its_listed_hash_is_refused(lock, server, arm, monkeypatch):
    monkeypatch.setattr(server, "digest", lambda *_: "0" * 64)
    with pytest.raises(InputError, match="hash"):
        lock("torch==2.10.0+cu126", gpu="GH200", arch="aarch64")


def test_flash_attn_is_the_official_wheel_for_the_torch(lock, server, flash_attn):
    assert lock("torch==2.8.0", "flash-attn").findings == ()
    assert_fetched_and_hashed(server, "flash-attn", flash_attn)


@pytest.mark.parametrize(
    ("release", "torch", "label", "arch"),
    [
        ("2.8.3.post1", "2.8.0", "cu12torch2.8", "x86_64"),
        ("2.8.1", "2.10.0", "cu12torch2.10", "x86_64"),
        ("2.8.3", "2.10.0+cu126", None, "aarch64"),
        ("2.8.3", "2.10.0+cu130", "cu13torch2.10", "aarch64"),
    ],
)
def test_the_table_has_the_post_release_and_the_wheels_that_were_attached_later(release, torch, label, arch):
    build = torch_build(Facts({"torch": Package("torch", torch)}, machine=Machine("Linux", arch)))
    urls = [one.url for one in official_wheels(torch, build, "3.12", arch) if one.version == release]
    file = f"v{release}/flash_attn-{release}%2B{label}cxx11abiTRUE-cp312-cp312-linux_{arch}.whl"
    assert [url.partition("download/")[2] for url in urls] == ([file] if label else [])


def test_with_no_wheel_for_the_newest_torch_the_lock_steps_back_past_a_missing_file(lock, server, flash_attn):
    server.publish("torch", "2.9.1")  # its wheel is in the table, and not on the server
    report = lock("torch", extras=["flash-attn"])
    assert "torch 2.14.0" in finding(report, "lock-steps-back").title
    assert pins()["torch"].version == "2.8.0"
    assert_fetched_and_hashed(server, "flash-attn", flash_attn)


def test_a_build_is_a_second_step_for_just_that_gpu_and_goes_with_the_need(lock, flash_attn):
    report = lock("torch", gpu="A10", flash_attn="build")
    assert "install.sh" in finding(report, "lock-builds-flash-attn").fix
    assert "FLASH_ATTN_CUDA_ARCHS:-80}" in Path("out/install.sh").read_text()
    assert pins()["torch"].version == "2.13.0"  # 2.14 wants C++20
    assert "flash-attn" not in pins() and "ninja" in pins()
    assert pins("flash-attn.txt")["flash-attn"].hashes
    assert "--no-build-isolation" in Path("out/install.sh").read_text()
    lock("torch", gpu="A10")
    assert not Path("out/flash-attn.txt").exists()


def test_a_pinned_torch_with_no_wheel_compiles_but_not_by_surprise(lock, flash_attn):
    assert finding(lock("torch==2.13.0", "flash-attn"), "lock-builds-flash-attn").severity == "warning"
    assert lock("torch==2.14.0", "flash-attn").fails()


def test_a_version_that_never_existed_gets_the_one_that_was_meant(lock, server):
    path = "/simple/flash-attn/flash_attn-2.7.4.post1.tar.gz"
    server.files[path], server.dates[path] = b"never built", "2025-01-30"
    report = lock("torch", "flash-attn == 0.27.4.post1")
    assert "flash-attn==2.7.4.post1 in place of" in finding(report, "no-working-lock").fix


def test_flash_attn_is_left_out_for_a_gpu_that_cannot_run_it(lock, flash_attn):
    assert "Ampere" in finding(lock("torch", "flash-attn", gpu="T4"), "lock-leaves-out").detail
    assert "flash-attn" not in pins()


def test_verl_gets_flash_attn_or_a_release_that_takes_the_override(lock, server, flash_attn):
    server.publish("verl", "0.7.1", "torch")
    server.publish("verl", "0.9.0", "torch")
    report = lock("verl")
    assert pins()["verl"].version == "0.7.1"
    assert "attn_implementation=sdpa" in finding(report, "lock-verl-attention").fix
    assert lock("verl", "torch==2.8.0").findings == ()
    assert_fetched_and_hashed(server, "flash-attn", flash_attn)


def test_a_mirror_with_a_password_is_refused_since_it_would_be_written(lock, server, flash_attn, monkeypatch):
    monkeypatch.setenv("ENVCHECK_FLASH_ATTN_RELEASES", server.url.replace("//", "//me:hunter2@"))
    with pytest.raises(InputError, match="no credentials") as raised:
        lock("torch==2.8.0", "flash-attn")
    assert not re.search("hunter2", str(raised.value))
