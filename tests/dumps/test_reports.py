import pytest

from envcheck.dumps import read_listing
from envcheck.records.facts import Build, Gpu, Machine

A100 = Gpu("NVIDIA A100-SXM4-80GB", 81920, "8.0")


def read(text):
    return read_listing(text, "paste")


def versions(facts):
    return {name: package.version for name, package in facts.packages.items()}


def test_trl_env():
    facts = read("""\
- Platform: Linux-5.15.0-1048-aws-x86_64-with-glibc2.31
- Python version: 3.11.9
- TRL version: 0.16.0.dev0+5975879
- PyTorch version: 2.5.1
- CUDA device(s): NVIDIA A100-SXM4-80GB, NVIDIA A100-SXM4-80GB
- Accelerate config: not found
- HF Hub version: 0.25.0
- Liger-Kernel version: not installed
""")
    assert versions(facts) == {"trl": "0.16.0.dev0+5975879", "torch": "2.5.1", "huggingface-hub": "0.25.0"}
    assert facts.machine == Machine(
        "Linux", "x86_64", "2.31", vendor="nvidia", gpus=(A100, A100), cuda_works=True
    )
    assert (facts.python, facts.has("liger-kernel"), facts.has("vllm")) == ("3.11.9", False, None)


@pytest.mark.parametrize(
    ("line", "works"),
    [
        ("accelerator(s): cpu", False),
        ("CUDA device(s): not available", False),
        ("PyTorch version (GPU?): 2.5.1 (False)", False),
        ("PyTorch version (accelerator?): 2.8.0+cu128 (CUDA)", True),
        ("PyTorch version: 2.5.1+cu124 (GPU)", True),
        ("Is CUDA available: N/A", None),
    ],
)
def test_each_tool_has_its_own_way_to_say_whether_cuda_works(line, works):
    machine = read(f"- TRL version: 0.14.0\n- {line}").machine
    assert (machine.cuda_works, machine.gpus) == (works, None)


def test_transformers_and_accelerate_env_name_the_gpu_but_do_not_count_it():
    facts = read("""\
- `transformers` version: 4.48.2
- Huggingface_hub version: 0.28.1
- `Accelerate` version: 1.4.0
- `accelerate` bash location: /home/alice/bin/accelerate
- System RAM: 503.50 GB
- GPU type: NVIDIA A100-SXM4-80GB
""")
    assert versions(facts) == {"transformers": "4.48.2", "huggingface-hub": "0.28.1", "accelerate": "1.4.0"}
    assert (facts.machine.gpus, facts.machine.gpu_count, facts.machine.ram_mib) == ((A100,), None, 515584)


def test_llamafactory_counts_its_gpus():
    machine = read("- GPU type: NVIDIA L20\n- GPU number: 4\n- GPU memory: 44.50GB").machine
    assert (machine.gpus, machine.gpu_count) == ((Gpu("NVIDIA L20", 45568, "8.9"),) * 4, 4)


COLLECT_ENV = """\
OS                           : Ubuntu 22.04.5 LTS (aarch64)
Libc version                 : glibc-2.35
PyTorch version              : 2.8.0+cu128
CUDA used to build PyTorch   : 12.8
ROCM used to build PyTorch   : N/A
Python version               : 3.12.11 (main, Jun  5 2025, 13:09:17) [GCC 11.2.0] (64-bit runtime)
Is CUDA available            : True
CUDA runtime version         : 12.4.131
GPU models and configuration :
GPU 0: Tesla T4
GPU 1: NVIDIA A100-SXM4-80GB
Nvidia driver version        : 570.133.20
[pip3] torch==2.8.0
vLLM Version                 : 0.11.1.dev7+g1a2b3c4 (git sha: 1a2b3c4)
"""


def test_collect_env_keeps_torchs_cuda_apart_from_the_toolkits():
    facts = read(COLLECT_ENV)
    assert versions(facts) == {"torch": "2.8.0+cu128", "vllm": "0.11.1.dev7+g1a2b3c4"}
    assert facts.packages["torch"].build == Build("cuda", "12.8")
    assert facts.machine == Machine(
        "Linux",
        "aarch64",
        "2.35",
        vendor="nvidia",
        gpus=(Gpu("Tesla T4", 16384, "7.5"), A100),
        driver="570.133.20",
        cuda_works=True,
        nvcc="12.4",
    )


def test_cuda_visible_devices_hides_gpus_that_collect_env_lists():
    machine = read(COLLECT_ENV + "CUDA_VISIBLE_DEVICES=1").machine
    assert (machine.gpus, machine.hidden_gpus) == ((A100,), 1)


def test_only_harmless_variables_that_bear_on_training_are_kept():
    facts = read(
        COLLECT_ENV
        + """\
NCCL_P2P_DISABLE=1
LD_LIBRARY_PATH=/home/alice/lib:/usr/local/cuda/lib64
VLLM_API_KEY=hunter2
HF_TOKEN=hf_hunter2
VLLM_WHEEL=https://alice:hunter2@host/x.whl
CUDA_VISIBLE_DEVICES=0 python train.py
"""
    )
    assert facts.variables == {"NCCL_P2P_DISABLE": "1", "LD_LIBRARY_PATH": "~/lib:/usr/local/cuda/lib64"}


@pytest.mark.parametrize(
    ("text", "vendor"),
    [
        ("PyTorch version: 2.7.0a0+git295f2ed\nROCM used to build PyTorch: 6.3.42134-a9a80e791", "amd"),
        ("GPU models and configuration: AMD Instinct MI300X (gfx942:sramecc+:xnack-)", "amd"),
        ("torch==2.6.0+rocm6.2.4", "amd"),
        ("- NPU type: Ascend910B3\n- CANN version: 8.1.RC1", "ascend"),
        ("torch==2.5.1\ntorch-npu==2.5.1", "ascend"),
        ("- Platform: macOS-15.3-arm64-arm-64bit\n- TRL version: 0.15.0", "apple"),
        ("- accelerator(s): MPS", "apple"),
        ("torch==2.5.1", None),
    ],
)
def test_other_makers_machines_are_recognised(text, vendor):
    assert read(text).machine.vendor == vendor


def test_ds_report():
    facts = read("""\
cpu_adam ............... \x1b[93m[NO]\x1b[0m ....... \x1b[92m[OKAY]\x1b[0m
torch install path ............... ['/home/alice/venv/lib/python3.11/site-packages/torch']
torch version .................... 2.5.1+cu124
deepspeed info ................... 0.16.3, unknown, unknown
torch cuda version ............... 12.4
torch hip version ................ None
nvcc version ..................... 11.8
deepspeed wheel compiled w. ...... torch 2.4, cuda 12.1
shared memory (/dev/shm) size .... 64.00 MB
""")
    assert versions(facts) == {"torch": "2.5.1+cu124", "deepspeed": "0.16.3"}
    assert facts.packages["torch"].build == Build("cuda", "12.4")
    assert facts.machine == Machine(shm_mib=64, nvcc="11.8")


def test_verls_diagnose_tells_its_versions_apart_by_their_headings():
    facts = read("""\
----------Python Info----------
Version      : 3.12.14
------------Pip Info-----------
Version      : 25.1
vllm\t     : 0.12.0
sglang\t     : not found.
torch\t     : 2.9.0
----------verl Info-----------
Version      : 0.7.0.dev
----------Platform Info----------
version      : #85~22.04.1-Ubuntu SMP
----------Environment----------
CUDA Runtime : 12.8
CUDA Compiler : Cuda compilation tools, release 12.6, V12.6.85
----------System Info----------
GPU Count\t: 2
GPU 1\tType    : NVIDIA A100-SXM4-80GB
GPU 1\tMemory  : 80.00 GB
GPU 2\tType    : NVIDIA A100-SXM4-80GB
GPU 2\tMemory  : 80.00 GB
""")
    assert versions(facts) == {"vllm": "0.12.0", "torch": "2.9.0", "verl": "0.7.0.dev"}
    assert (facts.python, facts.absent, facts.packages["torch"].build.cuda) == ("3.12.14", {"sglang"}, "12.8")
    assert facts.machine == Machine(vendor="nvidia", gpus=(A100, A100), cuda_works=True, nvcc="12.6")


def test_versions_that_people_type_are_read_and_a_bare_cuda_is_not():
    facts = read("""\
CUDA 12.9
python 3.12.9
VLLM 0.8.5.post1
**torch**\uff1a2.6.0+cu124
ms-swift=3.8.2
| flash_attn | 2.7.4.post1 |
deepspeed: zero3.json
datasets: 3
""")
    assert versions(facts) == {
        "vllm": "0.8.5.post1",
        "torch": "2.6.0+cu124",
        "ms-swift": "3.8.2",
        "flash-attn": "2.7.4.post1",
    }
    assert (facts.python, facts.machine) == ("3.12.9", Machine())
