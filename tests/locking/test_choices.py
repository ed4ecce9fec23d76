"""Which versions a lock gets, with the real uv against a local index."""

import json
from pathlib import Path

import pytest

from envcheck.errors import InputError

OLD_DRIVER = "535.104.05"
LINUX = "py3-none-manylinux_2_28_x86_64"


def folder(name="out"):
    return {path.name: path.read_bytes() for path in Path(name).iterdir()}


def refusal(report):
    assert report.fails() and not Path("out").exists()
    [found] = [finding for finding in report.findings if finding.id == "no-working-lock"]
    return found


@pytest.fixture
def vllm(server):
    server.publish("vllm", "0.2.0", "torch>=2")
    server.publish("vllm", "0.19.1", "torch==2.10.0", tag="py3-none-manylinux_2_31_x86_64")
    server.publish("vllm", "0.35.0", "torch==2.14.0", tag="py3-none-manylinux_2_31_x86_64")


def test_an_old_driver_gets_the_newest_cuda_that_it_runs(lock, vllm):
    locked = lock("torch", "vllm", driver=OLD_DRIVER).lock
    assert (locked.packages["vllm"], locked.packages["torch"]) == ("0.19.1", "2.10.0")
    assert "driver-too-old" in locked.reasons["torch"]
    assert "setuptools" in locked.packages


def test_an_old_glibc_gets_no_ancient_vllm_unless_it_is_asked_for(lock, vllm):
    assert "--glibc 2.35" in refusal(lock("vllm", glibc="2.28")).fix
    assert lock("vllm<0.3", glibc="2.28", gpu="none").lock.packages["vllm"] == "0.2.0"


def test_a_driver_older_than_the_gpu_is_refused_with_one_that_knows_it(lock, vllm):
    report = lock("torch", gpu="RTX 5090", driver=OLD_DRIVER)
    assert report.findings[0].id == "driver-before-blackwell"
    assert "on driver 570" in refusal(report).fix


def test_a_pin_that_the_driver_cannot_run_gets_the_nearest_that_it_can(lock, vllm):
    report = lock("vllm==0.35.0", driver=OLD_DRIVER)
    assert report.findings[0].id == "driver-too-old"
    assert "vllm==0.19.1 in place of vllm==0.35.0, or on driver 580" in refusal(report).fix


def test_a_conflict_is_told_by_the_two_pins_that_cause_it(lock, vllm):
    found = refusal(lock("einops", "vllm==0.19.1", "ninja", "torch==2.13.0", gpu="none"))
    assert "depends on torch==2.10.0" in found.detail
    assert "einops" not in found.detail
    assert found.fix == "It locks with torch==2.10.0 in place of torch==2.13.0."


def test_a_rule_steers_past_a_fault_that_no_metadata_shows(lock, server):
    server.publish("numpy", "1.26.4")
    for version in ("25.0.1", "26.0.0"):
        server.publish("pyarrow", version)
    first = lock("pyarrow", "numpy", gpu="none").lock
    assert first.packages["pyarrow"] == "25.0.1"
    assert "pyarrow-needs-numpy2" in first.reasons["pyarrow"]
    before = folder()
    lock("pyarrow", "numpy", gpu="none")
    assert folder() == before


def test_the_same_request_and_date_give_the_same_bytes(lock, monkeypatch, tmp_path):
    assert lock("torch", as_of="2025-09-01").lock.packages["torch"] == "2.8.0"
    monkeypatch.setenv("ENVCHECK_CACHE_DIR", str(tmp_path / "another"))
    lock("torch", as_of="2025-09-01", out="again")
    assert folder() == folder("again")


def test_a_release_after_the_date_is_said_to_be_so(lock):
    found = refusal(lock("torch==2.10.0", as_of="2025-09-01"))
    assert "first published on 2026-01-21" in found.detail
    assert "--as-of 2026-01-21" in found.fix


@pytest.fixture
def trl(server):
    for version in ("0.8.6", "0.14.0"):
        server.publish("trl", version, "torch", 'vllm; extra == "vllm"')
    server.publish("torch", "2.5.1", tag=LINUX)


def test_a_date_before_grpo_gets_the_first_day_that_works(lock, trl):
    found = refusal(lock("trl", gpu="none", as_of="2024-06-01"))
    assert found.fix == "It locks with --as-of 2025-01-29, the first day that works."


def test_a_python_before_grpo_gets_one_that_works(lock, server):
    server.publish("trl", "0.14.0", tag="py312-none-any")
    found = refusal(lock("trl", gpu="none", python_version="3.8"))
    assert found.detail.startswith("trl>=0.14 needs a newer Python: 3.9 or later.")
    assert found.fix == "It locks with --python-version 3.12."


def test_dropping_the_trainer_is_no_way_out(lock):
    assert "without" not in refusal(lock("trl", "trl>=0.15", "einops", gpu="none")).fix


@pytest.mark.parametrize("profile", ["trl-vllm", "verl-vllm"])
def test_a_gpu_that_no_vllm_runs_on_is_told_so_and_offered_trl(lock, server, trl, vllm, profile):
    report = lock(profile, gpu="GTX 1080 Ti", driver=OLD_DRIVER)
    assert len(report.findings) == 1
    found = refusal(report)
    assert found.detail.startswith("No vLLM wheel has kernels for sm_61")
    assert found.fix == "It locks with the trl profile, which generates without vLLM."
    assert not any("vllm" in path for path in server.fetched)


def test_a_vllm_pin_without_kernels_for_the_gpu_gets_one_with_them(lock, vllm):
    found = refusal(lock("vllm==0.35.0", gpu="V100"))
    assert found.detail.startswith("No vLLM wheel that meets vllm==0.35.0 has kernels for sm_70")
    assert "vllm==0.19.1 in place of" in found.fix


def test_a_torch_of_unknown_build_is_never_taken_for_the_machines_sake(lock, server):
    for version in ("1.13.1", "2.0.1", "2.7.1"):
        server.publish("torch", version, tag=LINUX)
    cuda_11 = {"gpu": "RTX 4090", "driver": "520.61.05"}
    report = lock("torch!=2.0.1", **cuda_11)
    assert refusal(report) and "cu118" in report.findings[-1].title

    for name, version in (("torch", "2.7.1"), ("torchvision", "0.1"), ("torchaudio", "0.1")):
        server.put(f"whl/cu118/{name}", name, f"{version}+cu118", tag=LINUX)
    assert lock("torch!=2.0.1", **cuda_11).lock.packages["torch"] == "2.7.1+cu118"

    asked = lock("torch<2", out="old", **cuda_11)
    assert asked.lock.packages["torch"] == "1.13.1"
    assert [finding.id for finding in asked.findings] == ["lock-unknown-torch"]


def test_locking_again_keeps_the_pins_that_fit_until_upgrade(lock):
    lock("torch<2.11")
    again = lock("torch", extras=["einops,ninja>=1,<2"]).lock
    assert (again.packages["torch"], again.reasons["torch"]) == ("2.10.0", "kept from the previous lock")
    assert {"einops", "ninja"} <= set(again.packages)
    assert lock("torch", upgrade=True).lock.packages["torch"] == "2.14.0"


def test_latest_admits_a_release_newer_than_the_index_and_records_it(lock, server):
    server.publish("einops", "2.0", day="2999-01-01")
    assert lock("einops", gpu="none").lock.packages["einops"] == "1.0"
    assert lock("einops", gpu="none", latest=True, upgrade=True).lock.packages["einops"] == "2.0"
    assert json.loads(folder()["envcheck.lock.json"])["untested"] is True


def test_a_network_failure_leaves_the_previous_lock_whole(lock, server):
    lock("einops", gpu="none")
    before = folder()
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="could not resolve"):
        lock("einops", "ninja", gpu="none")
    assert folder() == before


def test_a_file_that_was_edited_is_not_overwritten(lock):
    lock("einops", gpu="none")
    Path("out/Dockerfile").write_text("FROM mine")
    with pytest.raises(InputError, match="was edited"):
        lock("einops", gpu="none")
    assert folder()["Dockerfile"] == b"FROM mine"


def test_a_pyproject_is_locked_with_its_overrides(lock, vllm):
    Path("pyproject.toml").write_text(
        '[project]\nname = "mine"\ndependencies = ["vllm==0.19.1"]\n'
        '[tool.uv]\noverride-dependencies = ["torch==2.8.0"]\n'
    )
    assert lock("pyproject.toml", gpu="none").lock.packages["torch"] == "2.8.0"
