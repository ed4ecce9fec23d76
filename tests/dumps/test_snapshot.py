import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.dumps.snapshot import find_snapshot, write_snapshot
from envcheck.errors import InputError
from envcheck.records.facts import Build, Facts, Gpu, Machine, Package

FACTS = Facts(
    packages={
        "torch": Package("torch", "2.5.1", ("filelock",), build=Build("cuda", "12.4", False, ("80", "90a")))
    },
    absent=frozenset({"vllm"}),
    python="3.11.7",
    installer="uv",
    machine=Machine(vendor="nvidia", gpus=(Gpu("Tesla T4", 15360, "7.5"),), driver="535.104.05"),
    variables={"NCCL_P2P_DISABLE": "1", "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
)


@pytest.mark.parametrize("around", ["{}", "My machine:\n```json\n{}```\nThanks"])
def test_a_snapshot_reads_back_whole(around):
    assert find_snapshot(around.format(write_snapshot(FACTS)), "s") == FACTS


def test_doctor_says_the_same_of_a_snapshot_as_of_the_environment(envcheck, environment):
    environment.add("pyarrow", "26.0.0")
    environment.add("numpy", "1.26.4")
    environment.add("mine", "1.0", "numpy>=2")
    live = envcheck("doctor", "--python", environment.root, "--format", "json")
    snapshot = envcheck("snapshot", "--python", environment.root).out
    stored = envcheck("doctor", "--from", "-", "--format", "json", stdin=snapshot)
    titles = [[finding["title"] for finding in done.json["findings"]] for done in (live, stored)]
    assert titles[0] == titles[1]
    assert {"pyarrow 26.0.0 does not import with numpy 1.26.4", "mine 1.0 requires numpy>=2"} <= set(
        titles[0]
    )


def test_no_secret_user_or_host_name_is_written(envcheck, environment):
    environment.add(
        "mine",
        "1.0",
        "private @ https://ann:hunter2@node17/private.whl ; python_version > '3'",
        direct_url='{"url": "https://ann:hunter2@node17/x.git", "vcs_info": {"commit_id": "abc"}}',
    )
    done = envcheck(
        "snapshot",
        "--python",
        environment.root,
        HF_TOKEN="hunter2",
        VLLM_API_KEY="hunter2",
        VLLM_HOST_IP="10.1.2.3",
        NCCL_ODD="hunter2",
        NCCL_OTHER="10.1.2.3",
        RAY_ADDRESS="node17:6379",
        TORCH_HOME="/home/ann/.cache",
        CUDA_HOME="/home/ann/cuda-12.2",
        LD_LIBRARY_PATH="/mnt/node17/ann/lib:/usr/local/cuda-12.2/lib64",
    )
    for private in ("hunter2", "ann", "node17", "10.1.2.3", str(environment.root)):
        assert private not in done.out
    assert done.json["variables"]["LD_LIBRARY_PATH"] == "/.../.../.../lib:/usr/local/cuda-12.2/lib64"
    assert done.json["packages"]["mine"]["requires"] == ["private ; python_version > '3'"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "cut-off"),
        (lambda text: text.replace('"envcheck_snapshot": 1', '"envcheck_snapshot": 2'), "upgrade envcheck"),
        (lambda text: text.replace('"envcheck_snapshot": 1', '"envcheck_snapshot": null'), "damaged"),
        (lambda text: text.replace("15360", '"lots"'), r"machine\.gpus\.0\.memory_mib"),
    ],
)
def test_a_damaged_snapshot_is_refused_with_its_cause(edit, message):
    with pytest.raises(InputError, match=message):
        find_snapshot(edit(write_snapshot(FACTS)), "s")


@given(st.text(), st.text())
def test_any_name_and_version_survive(name, version):
    facts = replace(FACTS, packages={name: Package(name, version)})
    assert find_snapshot(write_snapshot(facts), "s") == facts


@given(
    st.sampled_from(["packages", "machine", "absent", "python"]),
    st.recursive(st.none() | st.text(), st.lists),
)
def test_any_value_in_a_field_is_read_or_refused(key, value):
    try:
        facts = find_snapshot(json.dumps({**json.loads(write_snapshot(FACTS)), key: value}), "s")
    except InputError as error:
        assert key in str(error)
    else:
        assert facts.installer == "uv"
