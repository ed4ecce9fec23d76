import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from envcheck import bundled, toml
from envcheck.locking.dockerfile import FlashBuild, docker_commands, dockerfile
from envcheck.records.facts import Facts, Gpu, Machine, Package

HADOLINT = shutil.which("hadolint", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
FLASH = FlashBuild("2.8.3", ("86", "89", "90"), "0" * 64)


def stack(*others, torch="2.8.0", gpus=1, name="H100", arch="x86_64"):
    packages = {one: Package(one, "1.0") for one in ("triton", *others)} | {"torch": Package("torch", torch)}
    machine = Machine("Linux", arch, "2.35", vendor="nvidia" if gpus else "none", gpus=(Gpu(name),) * gpus)
    return Facts(packages, python="3.12", machine=machine)


def instructions(facts, **options):
    return "\n".join(line for line in dockerfile(facts, **options).splitlines() if not line.startswith("#"))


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


def test_flash_attn_is_compiled_after_the_rest_for_the_targets_gpus_and_nvcc_is_not_kept():
    text = instructions(stack(), flash_attn=FLASH)
    assert text.index("-r /opt/envcheck/requirements.txt") < text.index(
        "--no-build-isolation --require-hashes"
    )
    assert 'FLASH_ATTENTION_FORCE_BUILD=TRUE FLASH_ATTN_CUDA_ARCHS="80;90"' in text
    assert "--mount=type=bind,from=toolkit" in text
    assert "COPY --from=toolkit" not in text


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
        dockerfile(stack(gpus=0)),
        dockerfile(stack(gpus=8), flash_attn=FLASH),
        dockerfile(stack("deepspeed", "flashinfer-python", torch="2.4.0"), flash_attn=FLASH),
    ]
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_text(text)
    done = subprocess.run([HADOLINT, *tmp_path.iterdir()], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")
