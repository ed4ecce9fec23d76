from dataclasses import replace

import pytest

from envcheck.catalog.builds import build_of, torch_build
from envcheck.catalog.index import releases
from envcheck.catalog.torch_builds import cuda_builds
from envcheck.records.facts import Build, Facts, Gpu, Machine, Package


def summary(package, machine):
    build = torch_build(Facts({"torch": package}, machine=machine))
    return build.backend, build.cuda, build.cxx11_abi, build.sms and build.sms[0]


@pytest.mark.parametrize(
    ("version", "machine", "expected"),
    [
        ("2.6.0", Machine(), ("cuda", "12.4", False, "50")),
        ("2.6.0+cu126", Machine(), ("cuda", "12.6", True, "50")),
        ("2.11.0", Machine(arch="aarch64"), ("cuda", "13.0", True, "80")),
        ("2.10.0", Machine(arch="aarch64"), ("cpu", None, None, None)),
        ("2.10.0", Machine(gpus=(Gpu("NVIDIA GH200 480GB"),)), ("cpu", None, None, None)),
        ("2.8.0+cu128", Machine(system="Windows"), ("cuda", "12.8", None, None)),
        ("2.9.0.dev20250716+cu129", Machine(), ("cuda", "12.9", None, None)),
        ("2.5.1", Machine(vendor="ascend"), (None, None, None, None)),
        ("99.0.0", Machine(), (None, None, None, None)),
    ],
)
def test_torchs_build_follows_from_its_version_and_the_machine(version, machine, expected):
    assert summary(Package("torch", version), machine) == expected


def test_what_was_observed_outranks_the_index():
    assert summary(Package("torch", "2.8.0", build=Build("cuda", "12.6")), Machine()) == (
        "cuda",
        "12.6",
        True,
        "50",
    )
    assert summary(Package("torch", "2.8.0", build=Build(sms=("61",))), Machine()) == (
        "cuda",
        "12.8",
        True,
        "61",
    )


@pytest.mark.parametrize("origin", ["conda", "editable", "file"])
def test_a_torch_from_elsewhere_is_not_taken_for_pypis(origin):
    assert torch_build(Facts({"torch": Package("torch", "2.8.0", origin=origin)})) == Build()


def test_a_labelled_extension_is_not_taken_for_pypis():
    assert build_of(Facts({"vllm": Package("vllm", "0.21.0")}), "vllm").cuda.startswith("13")
    assert build_of(Facts({"vllm": Package("vllm", "0.21.0+cu129")}), "vllm") == Build("cuda", "12.9")


def test_the_table_agrees_with_every_torch_wheel_that_the_index_measured():
    compared = 0
    for release in releases("torch"):
        for build in cuda_builds(release.version, "x86_64"):
            if release.build and build.cuda == release.build.cuda:
                assert build == replace(release.build, ptx=(), ptx_cuda=None), release.version
                compared += 1
    assert compared > 20
