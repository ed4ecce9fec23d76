import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from envcheck import bundled, toml
from envcheck.locking.dockerfile import docker_commands, dockerfile
from envcheck.locking.pins import Pin
from envcheck.locking.steps import steps_of
from envcheck.records.facts import Facts, Gpu, Machine, Package

HADOLINT = shutil.which("hadolint", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
TORCH = Pin("torch", "2.8.0", ("sha256:0",))
FLASH = Pin("flash-attn", "2.8.3", ("sha256:0",), kind="source", compiles_cuda=True)
COMMIT = Pin("trl", "1.0", url="git+https://example.org/trl@" + "a" * 40, kind="git")
CHECKOUT = Pin("mine", "1.0", kind="checkout", path=".", editable=True)


def stack(*others, torch="2.8.0", gpus=1, name="H100", arch="x86_64"):
    packages = {one: Package(one, "1.0") for one in ("triton", *others)} | {"torch": Package("torch", torch)}
    machine = Machine("Linux", arch, "2.35", vendor="nvidia" if gpus else "none", gpus=(Gpu(name),) * gpus)
    return Facts(packages, python="3.12", machine=machine)


def text_of(facts, *pins):
    return dockerfile(facts, steps_of([TORCH, *pins]), ".." if CHECKOUT in pins else None)


def instructions(facts, *pins):
    return "\n".join(line for line in text_of(facts, *pins).splitlines() if not line.startswith("#"))


@pytest.mark.parametrize(
    ("facts", "compiler", "nvcc"),
    [
        (stack(gpus=0), False, False),
        (stack("flashinfer-python", gpus=0), False, False),
        (stack("deepspeed", gpus=0), True, False),
        (stack(), True, False),
        (stack("deepspeed"), True, True),
        (stack("flashinfer-python"), True, True),
    ],
)
def test_a_compiler_and_nvcc_are_there_only_if_the_stack_compiles_as_it_runs(facts, compiler, nvcc):
    text = instructions(facts)
    assert ("g++" in text, "COPY --from=toolkit" in text, "nvidia/cuda" in text) == (compiler, nvcc, nvcc)


@pytest.mark.parametrize(("torch", "tag", "gcc_11"), [("2.4.0", "12.1.1", True), ("2.14.0", "13.0.2", False)])
def test_nvcc_matches_torch_and_its_image_is_never_the_base(torch, tag, gcc_11):
    text = instructions(stack("deepspeed", torch=torch))
    assert f"ARG TOOLKIT=docker.io/nvidia/cuda:{tag}-devel-ubuntu22.04" in text
    assert "ARG BASE=docker.io/library/python:3.12-slim-bookworm" in text
    assert [line for line in text.splitlines() if line.startswith("FROM")][-1] == "FROM ${BASE}"
    assert ("g++-11" in text) == gcc_11


def test_every_cuda_that_torch_is_built_with_has_a_known_toolkit_tag():
    built = set(re.findall(r'cuda = "(1[1-9]\.\d)"', (bundled.TABLES / "torch.toml").read_text()))
    assert "12.8" in built
    assert built <= set(toml.loads((bundled.DOCKER / "toolkits.toml").read_text())["releases"])


def test_flash_attn_is_compiled_after_the_rest_and_nvcc_is_not_kept():
    text = instructions(stack(), FLASH)
    assert text.index("install.sh --pip 1") < text.index(
        "CUDA_HOME=/opt/cuda sh /opt/envcheck/install.sh --pip 2"
    )
    assert "--mount=type=bind,from=toolkit" in text
    assert "COPY --from=toolkit" not in text


def test_the_code_is_copied_last_so_that_changing_it_repeats_no_download():
    text = instructions(stack(), CHECKOUT, COMMIT)
    assert text.index("install.sh --pip 2") < text.index(". /workspace") < text.index("install.sh --pip 3")
    assert re.search(r"apt-get install .* git\b", text)


def test_a_gpu_image_asks_enroot_and_gke_for_gpus_and_does_not_pass_without():
    wanted = ("NVIDIA_VISIBLE_DEVICES=all", "/usr/local/nvidia/lib64", "--require-gpu")
    assert all(each in instructions(stack()) for each in wanted)
    assert not any(each in instructions(stack(gpus=0)) for each in wanted)


@pytest.mark.parametrize(("package", "library"), [("sgl-kernel", "libnuma1"), ("opencv-python", "libgl1")])
def test_a_library_that_a_wheel_links_is_installed(package, library):
    assert library in instructions(stack(package))
    assert library not in instructions(stack())


def test_a_gpus_name_stays_in_its_comment():
    assert "evil" not in instructions(stack(name="H100\nRUN evil \\"))


@pytest.mark.parametrize("folder", ["my lock; $(touch x)", "-f"])
def test_the_printed_commands_reach_docker_as_meant(tmp_path, folder):
    (tmp_path / "docker").write_text(f"#!{sys.executable}\nimport json, sys; print(json.dumps(sys.argv[1:]))")
    (tmp_path / "docker").chmod(0o755)
    home = tmp_path / "my home"
    home.mkdir()
    script = "\n".join(docker_commands(stack(arch="aarch64"), folder))
    variables = {"PATH": f"{tmp_path}:{os.defpath}", "HOME": str(home)}
    build, run = map(
        json.loads, subprocess.check_output(["sh", "-c", script], cwd=home, env=variables).splitlines()
    )
    assert build[:-1] == ["build", "--platform", "linux/arm64", "-t", "grpo"]
    assert build[-1] in (folder, "./-f") and not build[-1].startswith("-")
    mounts = {f"{home}:/workspace", f"{home}/.cache/huggingface:/home/trainer/.cache/huggingface"}
    assert {"--gpus", "--ipc=host", f"{os.getuid()}:{os.getgid()}", *mounts} <= set(run)
    assert [path.name for path in home.iterdir()] == [".cache"]


@pytest.mark.skipif(not HADOLINT, reason="hadolint is not installed")
def test_hadolint_finds_nothing_in_any_variant(tmp_path):
    texts = [
        text_of(stack(gpus=0)),
        text_of(stack("flashinfer-cubin", gpus=8), FLASH, COMMIT, CHECKOUT),
        text_of(stack("deepspeed", "flashinfer-python", torch="2.4.0"), FLASH),
    ]
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_text(text)
    done = subprocess.run([HADOLINT, *tmp_path.iterdir()], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")
