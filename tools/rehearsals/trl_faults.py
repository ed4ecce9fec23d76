"""Faults that only running shows. Each is one edit of a healthy project, which is its mended twin."""

from dataclasses import replace

from tools.rehearsals.project import Project
from tools.rehearsals.trl_projects import DATA_PARALLEL, PLAIN, VISION, launched

_SCORES = (
    "    return [float(bool(match) and match[1].strip() == right) for match, right in zip(found, answer)]"
)
_BY_SOURCE = PLAIN.edited(
    "def correct(completions, answer, **_):", "def correct(completions, answer, source, **_):"
)


def _subclass(body: str, of: Project = PLAIN) -> Project:
    return of.edited("    pass\n", body)


def _expect(project: Project, stage: str | None, *says: str, at: str | None = None) -> Project:
    return replace(project, fails_in=stage, says=says, at=at)


def _undecided(project: Project, *says: str) -> Project:
    return replace(project, undecided=True, says=says)


_ONE_PER_DEVICE = """\
    def _prepare_inputs(self, inputs):
        if self.model.training:
            clips = [inputs[0]["question"]]
            clips = [clips[position] for position in range(self.args.per_device_train_batch_size)]
        return super()._prepare_inputs(inputs)
"""
_GRID_NOT_REPEATED = """\
    def compute_loss(self, model, inputs, **more):
        inputs["image_grid_thw"] = inputs["image_grid_thw"][:1]
        return super().compute_loss(model, inputs, **more)
"""

_LATE_CALLBACK = """\
from transformers import TrainerCallback


class Sample(TrainerCallback):
    def on_step_end(self, args, state, control, **given):
        if state.global_step % 50 == 0:
            print(given["tokeniser"])


trainer.add_callback(Sample())
trainer.train()"""

FAULTY = {
    "callback-crashes-late": _expect(
        PLAIN.edited("trainer.train()", _LATE_CALLBACK), "update", "tokeniser", at="tokeniser"
    ),
    "reads-a-long-history": _undecided(
        PLAIN.edited('trainer.save_model("final")', "print(trainer.state.log_history[9])"), "real length"
    ),
    "reward-wants-a-missing-column": _expect(
        PLAIN.edited("completions, answer, **_", "completions, answer, assistant, **_"),
        "reward",
        "assistant",
        at="def correct",
    ),
    "evaluation-lacks-a-column": _expect(
        PLAIN.edited("data.select(range(16))", 'data.select(range(16)).remove_columns("answer")'),
        "evaluate",
        "answer",
    ),
    "sampler-behind-its-base": _expect(
        replace(
            _subclass("    def _get_train_sampler(self):\n        return None\n"),
            needs={"transformers": ">=4.52"},
        ),
        "update",
        "_get_train_sampler",
    ),
    "config-lacks-an-attribute": _expect(
        _subclass("    def log(self, *given):\n        super().log(*given, self.args.clip_range)\n"),
        "update",
        "clip_range",
        at="clip_range",
    ),
    "written-for-one-per-device": _expect(
        _subclass(_ONE_PER_DEVICE), "update", "IndexError", at="clips[position]"
    ),
    "image-grid-not-repeated": _expect(
        replace(_subclass(_GRID_NOT_REPEATED, VISION), needs={"trl": ">=0.24,<1.14"}),
        "update",
        at="super().compute_loss",
    ),
    "placeholder-without-an-image": _expect(
        VISION.with_row(250, question="Compare <|vision_start|><|image_pad|><|vision_end|>"),
        "update",
        "row 250",
    ),
    "message-without-text": _expect(PLAIN.with_row(1700, question=None), "update", "row 1700"),
    "preprocessing-fails-late": _expect(
        PLAIN.with_row(1700, answer="No marker."), "data", "row 1700", at='split("####")'
    ),
    "reward-fails-late": _expect(
        PLAIN.edited("== right)", "== str(int(right)))")
        .edited("bool(match) and", "int(right) and bool(match) and")
        .with_row(1700, answer="#### 1,707"),
        "reward",
        "row 1700",
        at="int(right)",
    ),
    "reward-fails-on-words": _expect(
        PLAIN.edited("match[1].strip() == right", "int(match[1]) == int(right)"),
        "reward",
        "well-formed",
        at="int(match[1])",
    ),
    "reward-fails-on-empty": _expect(
        PLAIN.edited(_SCORES, '    return [1 / len(one[0]["content"]) for one in completions]'),
        "reward",
        "an empty completion",
    ),
    "reward-scores-one-at-a-time": _expect(
        PLAIN.edited(_SCORES, "    return float(bool(found[0]))"), "reward", "not a list", at="def correct"
    ),
    "reward-skips-a-source": _expect(
        _BY_SOURCE.edited("zip(found, answer)]", 'zip(found, answer) if source[0] == "math"]').with_row(
            1900, source="code"
        ),
        "reward",
        "row 1900",
    ),
    "source-without-a-reward": _expect(
        _BY_SOURCE.edited(
            "    found = [", '    weights = [{"math": 1}[name] for name in source]\n    found = ['
        ).with_row(1200, source=""),
        "reward",
        "row 1200",
        "KeyError",
    ),
    "reward-never-varies": _expect(
        PLAIN.edited("match[1].strip() == right", "match[1].strip() == int(right)"),
        None,
        "teach nothing",
        at="def correct",
    ),
    "checkpoint-crashes": _expect(
        _subclass('    def _save_checkpoint(self, *given, **more):\n        open("notes/last.txt", "w")\n'),
        "save",
        "notes/last.txt",
        at="open(",
    ),
    "crash-after-training": _expect(
        launched(
            PLAIN.edited('trainer.save_model("final")', "trainer.save_modle()"), "python train.py || true\n"
        ),
        "exit",
        "save_modle",
        at="save_modle",
    ),
    "loss-is-not-finite": _expect(
        _subclass(
            "    def compute_loss(self, *given, **more):\n"
            "        return super().compute_loss(*given, **more) / 0\n"
        ),
        "update",
        "NaN",
    ),
    "group-does-not-divide": _expect(
        replace(
            DATA_PARALLEL.edited("num_generations=8", "num_generations=16").edited(
                "launch", "launch --num_processes 7"
            ),
            needs={"trl": ">=0.15"},
        ),
        "launch",
        "divisible",
    ),
    "too-few-rows": _expect(
        replace(
            DATA_PARALLEL.edited("bf16=True,", "bf16=True, gradient_accumulation_steps=8,"),
            rows=40,
            needs={"trl": ">=0.18"},
        ),
        "data",
        "40 rows",
    ),
    "flash-attn-is-missing": _expect(
        PLAIN.edited(
            "bf16=True,",
            'bf16=True, model_init_kwargs={"attn_implementation": "flash_attention_2"},',
            lacks=("flash-attn", "kernels"),
        ),
        "model",
        "lash",
    ),
    "arguments-cut-off": _expect(
        launched(PLAIN, "python train.py \\\n    --seed 1\n    --beta 0\n"),
        "launch",
        "cut in two",
        at="--beta",
    ),
    "judge-is-out-of-reach": _undecided(
        PLAIN.edited(
            "    found = [", '    __import__("socket").create_connection(("localhost", 8000))\n    found = ['
        ),
        "no network",
    ),
    "head-for-the-real-width": _undecided(
        PLAIN.edited(
            "trainer.train()", "torch.nn.Linear(4096, 1)(trainer.model.get_input_embeddings().weight)"
        ),
        "real size",
    ),
}
