from dataclasses import replace

import pytest

from envcheck.records.run import Engine, Location, Run, Setting

GONE = "from vllm import Gone"
VLLM = {"vllm/__init__.py": ""}


def settings(**values):
    return {name: Setting(name, value) for name, value in values.items()}


@pytest.mark.parametrize(
    ("module", "key", "value", "fails"),
    [
        ("rollout/vllm_rollout/vllm_async_server", "rollout.mode", "sync", False),
        ("rollout/vllm_rollout/vllm_async_server", "rollout.mode", "async", True),
        ("fsdp_workers", "actor.strategy", "megatron", False),
        ("fsdp_workers", "actor.strategy", "fsdp2", True),
    ],
)
def test_a_verl_worker_counts_only_in_a_run_that_starts_it(installed, titles, module, key, value, fails):
    files = VLLM | {f"verl/workers/{module}.py": f"{GONE}\nclass ActorRolloutRefWorker: ..."}
    options = settings(**{f"actor_rollout_ref.{key}": value})
    run = Run("verl", settings=settings(vllm=True), options=options)
    found = titles(replace(installed(files, versions={"verl": "0.6.1"}), run=run))
    assert found == ["error: verl 0.6.1 imports Gone, which vllm 99.0 does not have"] * fails


@pytest.mark.parametrize(
    ("run", "severities"),
    [
        (Run("trl", settings=settings(vllm=True, vllm_mode="colocate")), []),
        (Run("trl", settings=settings(vllm=True, vllm_mode="server")), ["warning"]),
        (Run("trl", engine=Engine("trl vllm-serve", Location("run.sh"))), ["error"]),
    ],
)
def test_trls_server_is_sure_to_run_here_only_if_the_files_start_it(installed, titles, run, severities):
    trl = {
        "trl/__init__.py": "class GRPOTrainer: ...",
        "trl/scripts/vllm_serve.py": f"{GONE}\ndef main(): ...",
    }
    found = titles(replace(installed(VLLM | trl), run=run))
    assert [each.partition(":")[0] for each in found] == severities


def test_args_in_a_class_that_is_no_trainer_is_just_a_parameter(found):
    script = """
        from transformers.trainer import Callback
        class Mine(Callback):
            def __init__(self, args):
                print(args.output_dir)
        Mine(1)
    """
    assert found({"transformers/trainer.py": "class Callback: ..."}, script=script) == []
