import pytest

from envcheck.dumps import read_listing
from envcheck.records.facts import Gpu, Machine

TABLE = """\
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 525.85.12    Driver Version: 525.85.12    CUDA Version: 12.0     |
|===============================+======================+======================|
|   0  {name:19} On   | 00000000:07:00.0 Off |                    0 |
| N/A   31C    P0    62W / 400W |      3MiB / 40960MiB |      0%      Default |
+-------------------------------+----------------------+----------------------+
|   1  {name:19} Off  | 00000000:0F:00.0 Off |                    0 |
| N/A   30C    P0    60W / 400W |      3MiB / 40960MiB |      0%      Default |
+-----------------------------------------------------------------------------+
|    0   N/A  N/A      4242      C   python                          39000MiB |
"""


def machine(text):
    return read_listing(text, "paste").machine


def test_the_tables_cuda_version_is_the_drivers_ceiling_and_no_toolkit():
    assert machine(TABLE.format(name="NVIDIA A100-SXM...")) == Machine(
        vendor="nvidia",
        gpus=(Gpu("NVIDIA A100-SXM...", 40960, "8.0"),) * 2,
        driver="525.85.12",
        driver_cuda="12.0",
        driver_state="ok",
    )


def test_a_table_pasted_twice_is_one_machine():
    assert machine(TABLE.format(name="NVIDIA A100-SXM...") * 2).gpu_count == 2


def test_a_table_with_gpus_cut_out_does_not_count_them():
    assert machine(TABLE.format(name="Tesla T4").replace("|   1 ", "|   7 ")).gpu_count is None


def test_a_name_cut_short_has_no_capability_until_another_tool_names_it():
    table = TABLE.format(name="NVIDIA GeForce ...")
    assert machine(table).gpus == (Gpu("NVIDIA GeForce ...", 40960),) * 2
    named = machine(table + "- GPU type: NVIDIA GeForce RTX 3090")
    assert (named.gpus, named.gpu_count) == ((Gpu("NVIDIA GeForce RTX 3090", 40960, "8.6"),) * 2, 2)


def test_the_banner_of_driver_610_is_read():
    found = machine("| NVIDIA-SMI 615.71.09      KMD Version: 615.71.09     CUDA UMD Version: 13.4     |")
    assert (found.driver, found.driver_cuda, found.gpus) == ("615.71.09", "13.4", None)


def test_the_short_list_is_read_without_its_uuids():
    assert machine("GPU 0: NVIDIA H20 (UUID: GPU-09d4d8a2-9f92)").gpus == (Gpu("NVIDIA H20", 98304, "9.0"),)


def test_a_query_is_read_by_its_header():
    found = machine("index, name, memory.total [MiB], driver_version\n0, NVIDIA L4, 23034 MiB, 550.54.15\n$")
    assert (found.gpus, found.driver) == ((Gpu("NVIDIA L4", 23034, "8.9"),), "550.54.15")


def test_nvcc_gives_the_toolkit():
    assert machine("Cuda compilation tools, release 12.4, V12.4.131") == Machine(nvcc="12.4")


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch", "mismatch"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "missing"),
    ],
)
def test_a_failure_of_nvidia_smi_is_a_fact(text, state):
    assert machine(text).driver_state == state
