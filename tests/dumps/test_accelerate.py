import pytest

from envcheck.dumps import read_listing
from envcheck.dumps.snapshot import find_snapshot, write_snapshot

ENTRIES = """\
\t- distributed_type: DEEPSPEED
\t- use_cpu: False
\t- num_processes: 4
\t- main_process_ip: alicebox
\t- deepspeed_config: {'offload_param_device': 'none', 'zero3_init_flag': True, 'zero_stage': 3}
- Datasets version: 3.0.0
"""


@pytest.mark.parametrize(
    "heading", ["- Accelerate config: \n", "- Accelerate config: ", "- `Accelerate` default config:\n"]
)
def test_the_default_config_is_read_by_dotted_keys_without_the_host(heading):
    assert read_listing(heading + ENTRIES, "paste").accelerate_config == {
        "distributed_type": "DEEPSPEED",
        "use_cpu": False,
        "num_processes": 4,
        "deepspeed_config.offload_param_device": "none",
        "deepspeed_config.zero3_init_flag": True,
        "deepspeed_config.zero_stage": 3,
    }


def test_a_snapshot_of_a_listing_keeps_the_config():
    facts = read_listing("- Accelerate config: \n" + ENTRIES, "paste")
    kept = find_snapshot(write_snapshot(facts), "snapshot").accelerate_config
    assert kept["deepspeed_config.zero_stage"] == 3
    assert repr(kept) == repr(facts.accelerate_config)  # False is not 0


def test_a_config_that_defers_to_another_file_is_unknown():
    entries = ENTRIES.replace("'zero_stage': 3", "'deepspeed_config_file': '/home/alice/ds.json'")
    assert read_listing(f"- Accelerate config:\n{entries}", "paste").accelerate_config == {}
