import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.dumps import read_listing
from envcheck.records.facts import Package
from envcheck.versions import canonical


def read(text):
    return read_listing(text, "paste")


def versions(text):
    return {name: package.version for name, package in read(text).packages.items()}


def test_a_table_gives_versions_and_marks_editable_installs():
    facts = read("""\
Package      Version     Build Editable project location
------------ ----------- ----- -------------------------
PyYAML       6.0.2
triton       3.1.0       1
verl         0.3.0.post1       /home/alice/My Projects/verl
""")
    assert list(facts.packages.values()) == [
        Package("pyyaml", "6.0.2"),
        Package("triton", "3.1.0"),
        Package("verl", "0.3.0.post1", origin="editable"),
    ]


def test_the_location_column_of_a_verbose_list_is_no_editable_install():
    facts = read("trl   0.14.0   /opt/venv/lib/python3.11/site-packages   pip")
    assert facts.packages["trl"] == Package("trl", "0.14.0")


def test_a_list_of_outdated_packages_gives_the_installed_version():
    assert versions("Package Version Latest Type\n------- ------- ------ -----\ntrl 0.14.0 1.20.0 wheel") == {
        "trl": "0.14.0"
    }


def test_rows_without_a_header_count_only_beside_a_package_of_the_stack():
    text = "$ pip list | grep l\neinops  0.8.1\ntrl     0.14.0\nThe metrics:\nloss  0.25\nkl    0.01"
    assert versions(text) == {"einops": "0.8.1", "trl": "0.14.0"}


def test_uv_names_the_python_and_itself():
    facts = read(
        "Using Python 3.12.3 environment at: .venv\nPackage Version\n------- -------\ntrl     0.14.0"
    )
    assert (facts.python, facts.installer) == ("3.12.3", "uv")


@pytest.mark.parametrize(
    "version",
    [
        "2.5.1+cu124",
        "2.9.0.dev20250716+cu129",
        "2.10.0a0+b558c986e8.nv25.11",
        "0.22.1rc1.dev0+g18d87a87d.rocm714",
        "2.7.4.post1+cu12torch2.6cxx11abiFALSE",
    ],
)
@pytest.mark.parametrize(
    "line", ["torch=={}", "torch    {}", "- PyTorch version: {} (True)", "torch {} pypi_0 pypi"]
)
def test_local_dev_nightly_and_container_versions_are_kept_whole(line, version):
    assert versions(line.format(version)) == {"torch": version}


@pytest.mark.parametrize(
    ("line", "package"),
    [
        (
            "flash_attn @ https://me:hunter2@host/x/flash_attn-2.8.3%2Bcu12-cp312-cp312-linux_x86_64.whl?sig=abc",
            Package(
                "flash-attn",
                "2.8.3+cu12",
                origin="file",
                source="flash_attn-2.8.3+cu12-cp312-cp312-linux_x86_64.whl",
            ),
        ),
        (
            "trl @ git+https://ghp_secret@github.com/huggingface/trl.git@69ad852e5654a77f",
            Package("trl", None, origin="vcs", source="69ad852e5654a77f"),
        ),
        (
            "-e git+ssh://git@github.com/alice/verl.git@483b8a009ba3#egg=verl",
            Package("verl", None, origin="editable", source="483b8a009ba3"),
        ),
        (
            "# Editable Git install with no remote (verl==0.1)\n-e /home/alice/TinyZero",
            Package("verl", "0.1", origin="editable"),
        ),
        ("-e file:///home/alice/verl", Package("verl", None, origin="editable")),
        (
            "deepspeed @ file:///home/alice/deepspeed-0.16.8.tar.gz",
            Package("deepspeed", "0.16.8", origin="file"),
        ),
        (
            "numpy @ file:///croot/numpy_and_numpy_base_1708638617955/work",
            Package("numpy", None, origin="conda"),
        ),
        ("trl[vllm]==0.18.0 ; python_version >= '3.9' \\", Package("trl", "0.18.0")),
    ],
)
def test_a_freeze_line_gives_its_origin_and_nothing_private(line, package):
    assert list(read(line).packages.values()) == [package]


def test_a_wheel_names_the_python():
    assert read("vllm @ file:///w/vllm-0.6.3-cp310-cp310-linux_x86_64.whl").python == "3.10"
    assert read("vllm @ file:///w/vllm-0.6.3-cp38-abi3-linux_x86_64.whl").python is None


def test_a_pin_in_a_command_or_a_sentence_is_not_installed():
    assert versions("trl==0.14.0\n$ pip install vllm==0.7.1\nI also tried peft==0.14.0.") == {"trl": "0.14.0"}


def test_pins_that_markdown_joined_into_one_line_are_read():
    assert versions("trl==0.14.0 vllm==0.7.1, peft==0.14.0") == {
        "trl": "0.14.0",
        "vllm": "0.7.1",
        "peft": "0.14.0",
    }


def test_an_upgrade_that_uv_reports_leaves_the_new_version():
    assert versions(" - trl==0.14.0\n + trl==0.15.0") == {"trl": "0.15.0"}


def test_two_versions_of_a_package_leave_it_unknown():
    assert versions("This works:\ntrl==0.14.0\nThis fails:\ntrl==0.15.0") == {"trl": None}


def test_a_list_outranks_a_requirements_file_beside_it():
    assert versions("trl==0.14.0\n\nPackage Version\ntrl     0.15.0") == {"trl": "0.15.0"}


def test_pip_show_gives_versions_and_what_is_missing():
    facts = read("""\
WARNING: Package(s) not found: vllm, flash_attn
Name: trl
Version: 0.14.0
Editable project location: /src/trl
---
Name: peft
Version: 0.14.0
""")
    assert list(facts.packages.values()) == [
        Package("trl", "0.14.0", origin="editable"),
        Package("peft", "0.14.0"),
    ]
    assert facts.absent == {"vllm", "flash-attn"}


def test_pip_list_as_json_is_read():
    assert versions('[{"name": "PyYAML", "version": "6.0.2"}, {"name":"trl","version":"0.14.0"}]') == {
        "pyyaml": "6.0.2",
        "trl": "0.14.0",
    }


@given(
    st.dictionaries(
        st.from_regex(r"x[a-z]{1,6}([-_.][A-Za-z0-9]{1,5})?", fullmatch=True).map(canonical),
        st.from_regex(r"[0-9]{1,4}(\.[0-9]{1,2}){1,3}(rc1|\.post2|\.dev0)?(\+cu12[0-9])?", fullmatch=True),
        min_size=1,
    ),
    st.sampled_from(["{}=={}", "{:30} {}", "{:30} {:20} pypi_0    pypi", "[pip3] {}=={}", "      - {}=={}"]),
)
def test_every_layout_gives_back_the_packages_written_in_it(packages, layout):
    rows = [layout.format(*pair) for pair in packages.items()]
    assert versions("\n".join(["Package    Version", "-------    -------", *rows])) == packages
