"""What `accelerate launch` refuses before it starts a process (accelerate/commands/launch.py)."""

from collections.abc import Iterator
from difflib import get_close_matches

from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, run_check
from envcheck.launch.accelerate import FLAG

# The fields of ClusterConfig in any release from 1.4 to 1.16, and the two old names that it converts.
_KEYS = [
    "command_file",
    "commands",
    "compute_environment",
    "debug",
    "deepspeed_config",
    "distributed_type",
    "downcast_bf16",
    "dynamo_backend",
    "dynamo_config",
    "enable_cpu_affinity",
    "fp16",
    "fp8_config",
    "fsdp_config",
    "gpu_ids",
    "ipex_config",
    "machine_rank",
    "main_process_ip",
    "main_process_port",
    "main_training_function",
    "megatron_lm_config",
    "mixed_precision",
    "mpirun_config",
    "num_machines",
    "num_processes",
    "parallelism_config",
    "rdzv_backend",
    "same_network",
    "tp_config",
    "tpu_env",
    "tpu_name",
    "tpu_use_cluster",
    "tpu_use_sudo",
    "tpu_vm",
    "tpu_zone",
    "use_cpu",
]


@run_check
def unknown_keys(view: RunView) -> Iterator[Fault]:
    keys = view.run.accelerate
    if (place := keys.get("compute_environment")) and place.value != "LOCAL_MACHINE":
        return  # SageMaker's config has other keys
    for name, setting in {key.partition(".")[0]: each for key, each in keys.items()}.items():
        # `trl` hands on the keys of a recipe as flags.
        if setting.via != "file" or name in _KEYS or FLAG.fullmatch(name):
            continue
        if meant := get_close_matches(name, _KEYS, 1, 0.8):
            fix = f"Write {meant[0]} in place of {name}."
        else:
            fix = f"Take {name} out of this file. If it is an option of the trainer, give it there."
        yield view.fault(setting.location, key=name, name=name, fix=fix)


@run_check
def one_process_on_many_gpus(view: RunView) -> Iterator[Fault]:
    kind, processes = (view.run.accelerate.get(name) for name in ("distributed_type", "num_processes"))
    if (
        kind
        and kind.via == "flag"
        and kind.value == "MULTI_GPU"
        and processes
        and processes.via == "flag"
        and processes.value == 1
    ):
        view.certain = kind.certain and processes.certain
        yield view.fault(kind.location)
