import pytest

VERL = "python -m verl.trainer.main_ppo"
CONFIG = """
    defaults:
      - ppo_trainer
      - _self_
    data:
      train_batch_size: 100
      extra: 1
"""


def test_a_config_that_extends_verls_lies_between_its_defaults_and_the_overrides(read):
    run = read(
        f'{VERL} --config-path="$(pwd)/conf" --config-name=mine data.extra=2', {"conf/mine.yaml": CONFIG}
    )
    assert (run.entry, run.get("prompt_length").value) == ("ppo_trainer", 512)
    assert {key: (each.value, each.prefix) for key, each in run.options.items()} == {
        "data.train_batch_size": (100, "++"),
        "data.extra": (2, "++"),
    }


@pytest.mark.parametrize(
    "arguments", ["actor@actor_rollout_ref.actor=mine", "--config-name=unseen", "-cp conf -cn mine"]
)
def test_a_config_that_is_out_of_sight_leaves_no_default_known(arguments, read):
    run = read(f"{VERL} {arguments} actor_rollout_ref.rollout.n=2", {"conf/mine.yaml": "defaults: [other]"})
    assert (run.entry, run.get("prompt_length"), run.get("generations").value) == (None, None, 2)


@pytest.mark.parametrize("left_out", ["...", "<MORE OPTIONS>"])
def test_what_a_bug_report_leaves_out_is_unknown_and_no_mistake(left_out, read):
    run = read(
        f"{VERL} actor_rollout_ref.model.path=<YOUR_MODEL> {left_out} \\\n  actor_rollout_ref.rollout.n=2"
    )
    assert (run.get("model"), run.get("generations").value) == (None, 2)
    assert (run.options_whole, run.mistakes) == (False, ())
