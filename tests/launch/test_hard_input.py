import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envcheck.catalog.rules import bundled_rules
from envcheck.commands.facts import with_run
from envcheck.diagnose import diagnose
from envcheck.errors import InputError
from envcheck.records.facts import Facts, Package

PINS = {"trl": "0.23.1", "transformers": "4.56.2", "verl": "0.7.0", "openrlhf": "0.8.10", "ms-swift": "3.8.2"}
FACTS = Facts({name: Package(name, version) for name, version in PINS.items()})
RULES = [rule for rule in bundled_rules() if (rule.check or "").startswith(("run.", "shell."))]
TOKEN = "hf_" + "aB3" * 11
COMMANDS = {
    "trl grpo --use_vllm --vllm_mode colocate --{} {}": "num_generations per_device_train_batch_size"
    " deepspeed generation_batch_size vllm_tensor_parallel_size lr_scheduler_type reward_weights",
    "python -m verl.trainer.main_ppo {}={}": "trainer.nnodes data.train_batch_size actor_rollout_ref.rollout"
    " actor_rollout_ref.rollout.n algorithm.adv_estimator actor_rollout_ref.model.lora_rank model_engine",
    "trl vllm-serve --{} {}": "model tensor_parallel_size max_model_len config",
}
ODD = [
    "0",
    "-1",
    "1e999",
    "1.5",
    "''",
    "null",
    "true",
    "[1,2]",
    """'{"a":1}'""",
    "9" * 25,
    "'${a}'",
    "$X",
    "1 2",
]


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    return tmp_path_factory.mktemp("hard") / "train.sh"


def report_on(script, text):
    script.write_text(text)
    return diagnose(with_run(FACTS, [script]), RULES)


@settings(max_examples=40)
@given(
    st.sampled_from([(form, name) for form in COMMANDS for name in COMMANDS[form].split()]),
    st.sampled_from(ODD),
)
def test_any_value_of_an_option_is_judged_in_whole_sentences(script, option, value):
    form, name = option
    for finding in report_on(script, form.format(name, value)).findings:
        assert finding.title
        assert "(unknown)" not in finding.title + finding.detail + finding.fix


@pytest.mark.parametrize(
    "text",
    [
        f"trl grpo --lr_scheduler_type {TOKEN} --num_generations 1",
        f"trl grpo --model_name_or_path https://me:{TOKEN[3:]}@hub.example/Qwen3-8B --num_generations 1",
        f"python -m verl.trainer.main_ppo data.truncation={TOKEN} a.b= {TOKEN[3:]}",
        f"from trl import GRPOConfig\nGRPOConfig(lr_scheduler_type='{TOKEN}', hub_token='{TOKEN[3:]}')",
        f"num_generations: 1\noutput_dir: out\nhub_token: {TOKEN[3:]}\nlr_scheduler_type: {TOKEN}",
    ],
    ids=range(5),
)
def test_no_token_reaches_the_settings_or_a_report(script, text):
    report = report_on(script, text)
    run = with_run(FACTS, [script]).run
    assert TOKEN[3:] not in repr((report, run.options, run.settings))


def test_a_password_that_yaml_takes_for_an_alias_is_not_quoted(read):
    with pytest.raises(InputError, match=r"undefined alias$"):
        read({"recipe.yaml": "output_dir: out\npassword: *hunter2"})


def test_a_script_with_too_many_variables_is_refused(read):
    with pytest.raises(InputError, match="more than 1,000 variables"):
        read("".join(f"A{number}=1\n" for number in range(1001)))


def test_hundreds_of_unknown_options_are_one_short_finding(script):
    flags = " ".join(f"--strange{number} 1" for number in range(500))
    [finding] = (
        each for each in report_on(script, f"swift rlhf {flags}").findings if each.id == "unknown-option"
    )
    assert finding.title.endswith("strange11, and more")
