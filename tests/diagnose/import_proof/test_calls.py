import textwrap

import pytest

TRAINER = """
class Trainer:
    def __init__(self, model=None, processing_class=None):
        self.accelerator = make()
        self.state = self.args = None

    def train(self):
        self.accelerator.unwrap_model(self.state, keep_torch_compile=False)
        self.get_train_dataloader()
        if self.state:
            self.compute_loss(1, num_items_in_batch=2)
            self.prediction_step(1, 2)

    def get_train_dataloader(self):
        return self._get_dataloader(sampler_fn=self._get_train_sampler)

    def _get_dataloader(self, sampler_fn): ...
    def _get_train_sampler(self, dataset=None): ...
    def compute_loss(self, inputs, num_items_in_batch=None): ...
    def prediction_step(self, model, inputs): ...
"""


def stack(methods="pass", unwrap="model, keep_torch_compile=True"):
    return {
        "trl/__init__.py": "from transformers import Trainer\nclass GRPOTrainer(Trainer):\n"
        + textwrap.indent(textwrap.dedent(methods), "    "),
        "transformers/__init__.py": "from .trainer import Trainer",
        "transformers/trainer.py": TRAINER,
        "accelerate/accelerator.py": f"class Accelerator:\n    def unwrap_model(self, {unwrap}): ...",
    }


def test_a_subclass_that_agrees_with_its_base_passes(found):
    methods = """
        def __init__(self, model=None):
            super().__init__(model, processing_class=None)
            self.own = self.state
        def compute_loss(self, inputs, **options):
            return self.own
        def _get_train_sampler(self, dataset=None): ...
    """
    assert found(stack(methods)) == []


@pytest.mark.parametrize(
    ("methods", "title"),
    [
        (
            "def compute_loss(self, inputs): ...",
            "transformers 99.0 calls compute_loss in a way that trl 99.0",
        ),
        ("def compute_loss(self, inputs, more, **rest): ...", "transformers 99.0 calls compute_loss"),
        ("def _get_train_sampler(self): ...", "transformers 99.0 calls _get_train_sampler"),
        (
            "def __init__(self):\n super().__init__(tokenizer=1)",
            "trl 99.0 calls Trainer in a way that transformers",
        ),
        ("def __init__(self):\n print(self.tokenizer)", "trl 99.0 uses tokenizer, which transformers 99.0"),
    ],
)
def test_a_disagreement_that_every_run_meets_is_an_error(found, methods, title):
    [finding] = found(stack(methods))
    assert finding.startswith(f"error: {title}")


def test_an_override_that_only_some_runs_call_is_a_warning(found):
    [finding] = found(stack("def prediction_step(self, model): ..."))
    assert finding.startswith("warning: transformers 99.0 calls prediction_step")


def test_an_override_is_not_judged_by_a_caller_that_the_subclass_replaced(found):
    assert found(stack("def _get_train_sampler(self): ...\ndef get_train_dataloader(self): ...")) == []


def test_a_keyword_for_the_trainers_accelerator_is_checked(found):
    [finding] = found(stack(unwrap="model"))
    assert finding.startswith("error: transformers 99.0 calls unwrap_model in a way that accelerate 99.0")


@pytest.mark.parametrize(
    "methods",
    [
        "@adapts\ndef compute_loss(self, inputs): ...",
        "def __init__(self):\n if hasattr(self, 'tokenizer'):\n  print(self.tokenizer)",
        "def __init__(self):\n try:\n  super().__init__(tokenizer=1)\n except TypeError:\n  pass",
    ],
)
def test_a_call_that_may_be_adapted_raises_no_alarm(found, methods):
    assert found(stack(methods)) == []


@pytest.mark.parametrize(
    ("settings", "severities"), [({}, ["warning"]), ({"vllm": True}, ["error"]), ({"vllm": False}, [])]
)
def test_a_call_behind_an_option_matters_as_the_run_sets_it(found, settings, severities):
    methods = """
        def __init__(self, args):
            if args.use_vllm:
                from vllm import SamplingParams
                SamplingParams(n=1, guided_decoding=None)
    """
    vllm = {
        "vllm/__init__.py": "import msgspec\nclass SamplingParams(msgspec.Struct):\n    n: int = 1",
        "msgspec/a.py": "",
    }
    assert [finding.partition(":")[0] for finding in found(stack(methods) | vllm, **settings)] == severities


@pytest.mark.parametrize(("keyword", "alarms"), [("r", False), ("task_type", False), ("use_dora", True)])
def test_a_dataclass_takes_its_own_and_its_bases_fields(found, keyword, alarms):
    peft = """
        from dataclasses import dataclass
        @dataclass
        class PeftConfig:
            task_type: str = ""
        @dataclass
        class LoraConfig(PeftConfig):
            r: int = 8
    """
    script = f"from peft import LoraConfig\nLoraConfig({keyword}=1)"
    assert bool(found({"peft/__init__.py": peft}, script=script)) is alarms
