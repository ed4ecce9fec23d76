import pytest

from envcheck.catalog.labels import labelled_build
from envcheck.records.facts import Build


@pytest.mark.parametrize(
    ("label", "build"),
    [
        ("cu124", Build("cuda", "12.4")),
        ("cu12torch2.10cxx11abiTRUE", Build("cuda", "12", cxx11_abi=True, torch="2.10")),
        ("cu118torch2.2cxx11abiFALSE-cp38-cp38-linux_x86_64.whl", Build("cuda", "11.8", False, torch="2.2")),
        ("cu.12.8.torch.2.11", Build("cuda", "12.8", torch="2.11")),
        ("gee0da84ab.d20260706.cu129", Build("cuda", "12.9")),
        ("py3.10_cuda12.1_cudnn9.1.0_0", Build("cuda", "12.1")),
        ("b558c986e8.nv25.11", Build("cuda", "13", cxx11_abi=True)),
        ("07cecf4168.nv24.05", Build("cuda", "12", cxx11_abi=True)),
        ("cpu_mkl_py312_h1234567_100", Build("cpu")),
        ("rocm6.2.4", Build("rocm")),
        ("git295f2ed", Build()),
    ],
)
def test_a_label_gives_what_it_names_and_no_more(label, build):
    assert labelled_build(label) == build
