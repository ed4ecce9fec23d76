"""The dtype that a model's weights get from transformers' from_pretrained, or from TRL's call to it."""

from envcheck.catalog.features import has
from envcheck.records.facts import Facts
from envcheck.records.run import ModelLoad, Run, Setting


def default_dtype(facts: Facts, *, by_trainer: bool) -> str | None:
    """Where none is given: "fp32", or "auto" for the checkpoint's own. None if a version is unknown."""
    if by_trainer and has(facts, "trl.loads_fp32"):
        return "fp32"
    keeps_own = has(facts, "transformers.loads_checkpoint_dtype")
    return None if keeps_own is None else "auto" if keeps_own else "fp32"


def dtype_keyword(facts: Facts) -> str:
    return "torch_dtype" if has(facts, "transformers.dtype_keyword") is False else "dtype"


def ignored_dtype(facts: Facts, run: Run) -> Setting | None:
    """A torch_dtype in model_init_kwargs, where TRL adds a dtype of its own that takes precedence."""
    for load in run.policy_loads if has(facts, "trl.loads_fp32") else ():
        if load.by_trainer and "dtype" not in load.keywords:
            return load.keywords.get("torch_dtype")
    return None


def loads_without_dtype(run: Run) -> list[ModelLoad]:
    return [
        load
        for load in run.policy_loads
        if load.whole and not {"dtype", "torch_dtype"} & load.keywords.keys()
    ]
