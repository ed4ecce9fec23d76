from envcheck.dumps import read_listing
from envcheck.records.facts import Build, Package

CONDA_TORCH = Package("torch", "2.4.1", origin="conda", build=Build("cuda", "11.8"))


def test_a_list_tells_condas_packages_from_pips():
    facts = read_listing(
        """\
# packages in environment at /home/alice/miniconda3/envs/rl:
#
# Name                    Version                   Build  Channel
cuda-nvcc                 12.4.131                      0    nvidia
numpy                     1.26.4          py310h5f9d8c6_0
numpy                     2.0.0                    pypi_0    pypi
python                    3.10.14              h955ad1f_1
pytorch                   2.4.1           py3.10_cuda11.8_cudnn9.1.0_0    pytorch
verl                      0.1                       dev_0    <develop>
""",
        "paste",
    )
    assert facts.packages["torch"] == CONDA_TORCH
    assert facts.packages["numpy"] == Package("numpy", "2.0.0")
    assert facts.packages["verl"].origin == "editable"
    assert (facts.python, facts.machine.nvcc, facts.installer) == ("3.10.14", "12.4", "conda")


def test_an_export_gives_both_of_its_parts_and_pips_wins():
    facts = read_listing(
        """\
name: rl
dependencies:
  - numpy=1.26.4=py310h5f9d8c6_0
  - python=3.10.14
  - pytorch::pytorch=2.4.1=py3.10_cuda11.8_cudnn9.1.0_0
  - pip:
      - numpy==2.0.0
""",
        "paste",
    )
    assert facts.packages == {"numpy": Package("numpy", "2.0.0"), "torch": CONDA_TORCH}
    assert facts.python == "3.10.14"


def test_collect_envs_conda_lines_add_to_pips_and_never_replace_them():
    facts = read_listing(
        """\
[pip3] numpy==2.0.0
[pip3] torch==2.4.1
[conda] numpy        1.26.4    py310h5f9d8c6_0
[conda] pytorch      2.4.1     py3.10_cuda11.8_cudnn9.1.0_0    pytorch
[conda] torchvision  0.15.0    py310_cu117    pytorch
""",
        "paste",
    )
    assert facts.packages == {"numpy": Package("numpy", "2.0.0"), "torch": CONDA_TORCH}
