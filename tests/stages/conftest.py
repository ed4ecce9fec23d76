import os
import subprocess
import sys
import venv

import pytest
from uv import find_uv_bin

SHARED = ("torch==2.14.0", "requests")
STACKS = {
    "newest": (
        *("trl==1.20.0", "transformers==5.25.1", "accelerate==1.16.0", "datasets==5.2.0"),
        *("peft==0.22.0", "deepspeed==0.20.3", "setuptools"),
    ),
    "vllm": ("trl==1.20.0", "transformers==5.25.1", "datasets==5.2.0", "peft==0.22.0", "vllm==0.35.0"),
    "verl": (
        "verl==0.9.1",
        "TransferQueue",
        "transformers==5.9.0",
        "datasets==5.2.0",
        "cachetools",
        "pillow",
        "fastapi",  # verl imports these two and leaves them to vLLM to bring
        "uvicorn",
    ),
    "before-dapo": ("trl==0.18.2", "transformers==4.52.4", "accelerate==1.7.0", "datasets==3.2.0"),
    "oldest": ("trl==0.14.0", "transformers==4.48.2", "accelerate==1.3.0", "datasets==3.2.0"),
    # Installs and passes `pip check`, but Trainer now passes an argument that this TRL's override lacks.
    "mismatched": ("trl==0.15.2", "transformers==4.52.4", "accelerate==1.3.0", "datasets==3.2.0"),
}


def uv(*arguments, input=None):
    command = [find_uv_bin(), "--quiet", *arguments]
    return subprocess.run(command, input=input, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture(scope="session")
def real_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real") / "venv"
    uv("venv", "--python", sys.executable, folder)
    return folder


@pytest.fixture
def real_stack(real_venv, monkeypatch):
    """Turn one real environment into the named stack, so that torch is installed and compiled only once."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    python = real_venv / "bin" / "python"

    def install(name):
        request = "\n".join((*SHARED, *STACKS[name]))
        pins = uv("pip", "compile", "-", "--python", python, "--exclude-newer=2026-12-24", input=request)
        uv("pip", "sync", "-", "--python", python, input=pins)
        return python

    return install


@pytest.fixture
def toy_stack(tmp_path):
    """An environment whose torch is the given source, for failures that no release offers on demand."""

    def install(torch="", **versions):
        folder = tmp_path / "venv"
        venv.create(folder, symlinks=True)
        (site,) = folder.glob("lib/*/site-packages")
        (site / "torch.py").write_text(torch)
        for name, version in {"torch": "2.0", "trl": "0.14.0", **versions}.items():
            if version:
                (site / f"{name}-{version}.dist-info").mkdir()
                metadata = f"Name: {name}\nVersion: {version}\n"
                (site / f"{name}-{version}.dist-info" / "METADATA").write_text(metadata)
        for module in ("trl/trainer/grpo_trainer.py", "verl/trainer/main_ppo.py"):
            (site / module).parent.mkdir(parents=True)
            (site / module).touch()
        return folder / "bin" / "python"

    return install


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Put an NVML on the loader's path that starts with `status` and shows `gpus` GPUs."""

    def install(gpus=0, status=0):
        source = (
            f"int nvmlInitWithFlags(unsigned flags) {{ return {status}; }}"
            f"int nvmlDeviceGetCount_v2(unsigned *count) {{ *count = {gpus}; return 0; }}"
        )
        folder = tmp_path / "driver"
        folder.mkdir(exist_ok=True)
        command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libnvidia-ml.so.1"]
        subprocess.run(command, input=source, text=True, check=True)
        monkeypatch.setenv("LD_LIBRARY_PATH", os.fspath(folder))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install
