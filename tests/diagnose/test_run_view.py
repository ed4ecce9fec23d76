from envcheck.catalog.rules import Remedy, Rule, bundled_rules
from envcheck.commands.facts import with_run
from envcheck.diagnose import diagnose
from envcheck.records.facts import Facts, Package


def facts_for(command, folder, **versions):
    (folder / "train.sh").write_text(command)
    return with_run(
        Facts({name: Package(name, each) for name, each in versions.items()}), [folder / "train.sh"]
    )


def findings(rule_id, facts):
    return diagnose(facts, [rule for rule in bundled_rules() if rule.id == rule_id]).findings


def test_a_fix_is_judged_with_the_defaults_of_the_release_that_it_installs(tmp_path):
    """TRL 0.16 is the first release whose vLLM is not on a spare GPU, which no line of the script says."""
    rule = Rule(
        id="spare-gpu",
        family="trl",
        summary="s",
        title="t",
        detail="d",
        when={"run": {"vllm_mode": "device"}},
        fixes=(Remedy(install=("trl>=0.15",)),),
    )
    facts = facts_for("trl grpo --use_vllm", tmp_path, trl="0.15.2", transformers="4.50.0")
    [finding] = diagnose(facts, [rule]).findings
    assert "trl==0.16.0" in finding.fix


def test_a_development_build_is_only_warned_of_what_its_neighbours_disagree_on(tmp_path):
    command = "torchrun --nproc_per_node 2 grpo.py --per_device_train_batch_size 1 --num_generations 8"
    severities = [
        [each.severity for each in findings("num-generations", facts)]
        for version in ("0.16.1", "0.17.0.dev0", "0.17.0")
        for facts in [
            facts_for(
                f"{command} --gradient_accumulation_steps 4", tmp_path, trl=version, transformers="4.51.3"
            )
        ]
    ]
    assert severities == [["error"], ["warning"], []]


def test_megatron_keys_without_their_config_are_mended_by_naming_it(tmp_path):
    command = "python -m verl.trainer.main_ppo actor_rollout_ref.actor.megatron.param_offload=True"
    [finding] = findings("unknown-option", facts_for(command, tmp_path, verl="0.9.0"))
    assert finding.fix.startswith("Add model_engine=megatron")


def test_veomnis_sequence_parallelism_shares_the_token_budget(tmp_path):
    actor = "actor_rollout_ref.actor"
    command = (
        f"python -m verl.trainer.main_ppo model_engine=veomni algorithm.adv_estimator=grpo"
        f" {actor}.use_dynamic_bsz=True {actor}.ppo_max_token_len_per_gpu=512"
        f" {actor}.veomni.ulysses_parallel_size="
    )
    found = [
        findings("verl-token-budget", facts_for(f"{command}{size}", tmp_path, verl="0.9.0"))
        for size in (1, 2)
    ]
    assert list(map(len, found)) == [1, 0]
