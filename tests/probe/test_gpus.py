"""The real nvidia-ml-py, against a libnvidia-ml built here."""

import subprocess
from pathlib import Path

import pytest

from envcheck.probe import gpus as probe_gpus
from envcheck.probe.gpus import read_gpus
from envcheck.records.facts import Gpu, Machine

A100 = Gpu("NVIDIA A100-SXM4-80GB", 81920, "8.0")
T4 = Gpu("Tesla T4", 15360, "7.5")


def compile_library(source, path):
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", path, source], check=True)


@pytest.fixture(scope="module")
def library_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    compile_library(Path(__file__).with_name("fake_nvml.c"), folder / "libnvidia-ml.so.1")
    return folder


@pytest.fixture
def machine_with(library_folder, tmp_path, monkeypatch):
    def read(*gpus, timeout=30, **variables):
        listed = ";".join(
            f"{gpu.name},{gpu.memory_mib or 0},{gpu.capability.replace('.', ',')}" for gpu in gpus
        )
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
        for name, value in {
            "LD_LIBRARY_PATH": f"{library_folder}:{tmp_path}",
            "FAKE_GPUS": listed,
            **variables,
        }.items():
            monkeypatch.setenv(name, str(value))
        return read_gpus(Machine(), tmp_path, timeout)

    return read


def test_reads_the_driver_and_each_gpu(machine_with):
    machine = machine_with(A100, T4)
    assert (machine.vendor, machine.driver_state) == ("nvidia", "ok")
    assert (machine.driver, machine.driver_cuda) == ("535.104.05", "12.2")
    assert machine.gpus == (A100, T4)


@pytest.mark.parametrize(
    ("visible", "gpus"),
    [
        ("1", (T4,)),
        ("1, 0", (T4, A100)),
        ("", ()),
        ("-1", ()),
        ("0,7,1", (A100,)),
        ("0,x,1", (A100,)),
        ("0,1,0", ()),
        ("GPU-10c1", (T4,)),
        ("GPU-1,GPU-0", (T4, A100)),
        ("GPU-", ()),
    ],
)
def test_honours_cuda_visible_devices(machine_with, visible, gpus):
    machine = machine_with(A100, T4, CUDA_VISIBLE_DEVICES=visible, CUDA_DEVICE_ORDER="PCI_BUS_ID")
    assert (machine.gpus, machine.hidden_gpus) == (gpus, 2 - len(gpus))


def test_an_index_among_unlike_cards_is_unknown_without_bus_order(machine_with):
    assert machine_with(A100, T4, CUDA_VISIBLE_DEVICES="0").gpus == (Gpu(None),)
    assert machine_with(A100, A100, CUDA_VISIBLE_DEVICES="1").gpus == (A100,)


def test_a_mig_slice_has_its_own_memory_and_its_parents_capability(machine_with):
    machine = machine_with(A100, FAKE_MIG=1, CUDA_VISIBLE_DEVICES="MIG-bbbb")
    assert machine.gpus == (Gpu("MIG 1g.10gb", 9728, "8.0"),)


def test_a_refused_query_leaves_only_that_fact_unknown(machine_with):
    gb10 = Gpu("NVIDIA GB10", None, "12.1")
    assert machine_with(gb10).gpus == (gb10,)


def test_a_gpu_given_to_another_job_is_left_out(machine_with):
    assert machine_with(A100, T4, FAKE_HANDLE=4).gpus == (A100,)


@pytest.mark.parametrize(
    ("variables", "state", "error"),
    [
        ({"FAKE_INIT": 18}, "mismatch", "mismatch"),
        ({"FAKE_INIT": 12345}, "error", "12345"),
        ({"FAKE_HANDLE": 15}, "error", "GPU is lost"),
        ({"FAKE_CRASH": 1}, "error", "killed by signal 9"),
    ],
)
def test_a_sick_driver_is_a_fact(machine_with, variables, state, error):
    machine = machine_with(A100, A100, **variables)
    assert (machine.vendor, machine.driver_state, machine.gpus) == ("nvidia", state, None)
    assert error in machine.driver_error


def test_a_hung_call_is_a_fact(machine_with):
    machine = machine_with(A100, FAKE_HANG=1, timeout=2)
    assert (machine.driver_state, machine.gpus) == ("hung", None)


@pytest.mark.parametrize(("libcuda", "compat"), [("570.86.10", "570.86.10"), ("535.104.05", None)])
def test_a_newer_libcuda_on_the_path_is_forward_compatibility(machine_with, tmp_path, libcuda, compat):
    (tmp_path / "empty.c").write_text("int unused;")
    compile_library(tmp_path / "empty.c", tmp_path / f"libcuda.so.{libcuda}")
    (tmp_path / "libcuda.so.1").symlink_to(f"libcuda.so.{libcuda}")
    assert machine_with(A100).cuda_compat == compat


@pytest.mark.parametrize(
    ("files", "vendor", "state", "gpus"),
    [
        ({}, "none", "missing", ()),
        ({"dev/kfd": ""}, "amd", None, None),
        ({"dev/davinci_manager": ""}, "ascend", None, None),
        ({"etc/nv_tegra_release": ""}, "nvidia", None, None),
        (
            {"sys/bus/pci/devices/0/vendor": "0x10de\n", "sys/bus/pci/devices/0/class": "0x030200\n"},
            "nvidia",
            "missing",
            None,
        ),
    ],
)
def test_without_a_driver_the_vendor_comes_from_the_devices(
    machine_with, tmp_path, files, vendor, state, gpus
):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    machine = machine_with(FAKE_INIT=9)
    assert (machine.vendor, machine.driver_state, machine.gpus) == (vendor, state, gpus)


def test_apple_silicon_is_recognised(machine_with, monkeypatch):
    monkeypatch.setattr(probe_gpus.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(probe_gpus.platform, "machine", lambda: "arm64")
    assert machine_with(FAKE_INIT=9).vendor == "apple"


def test_doctor_reports_a_mismatch_and_exits_1(envcheck, environment, library_folder):
    done = envcheck(
        "doctor",
        "--python",
        environment.root,
        "--format",
        "json",
        LD_LIBRARY_PATH=library_folder,
        FAKE_INIT=18,
    )
    assert (done.code, done.finding("driver-library-mismatch")["severity"]) == (1, "error")
