"""The dtype of a model that a script loads without naming one."""

from collections.abc import Iterator

from envcheck.catalog.loading import default_dtype, dtype_keyword, ignored_dtype, loads_without_dtype
from envcheck.diagnose.move.changed import ChangedDefault
from envcheck.records.facts import Facts
from envcheck.records.run import Run

_VALUES = {"fp32": "float32", "auto": "auto"}


def changed_dtypes(old: Facts, new: Facts, run: Run) -> Iterator[ChangedDefault]:
    keyword = dtype_keyword(new)
    for load in loads_without_dtype(run):
        was, now = (default_dtype(facts, by_trainer=load.by_trainer) for facts in (old, new))
        if not (was and now) or was == now or (new.model and new.model.dtype == "float32"):
            continue
        line = f"{keyword}={_VALUES[was]!r} in from_pretrained"
        if load.by_trainer:
            line = _in_init_kwargs(run, keyword, _VALUES[was])
        location = None if load.by_trainer else load.location
        yield ChangedDefault("dtype", _VALUES[was], _VALUES[now], line, "the model's", location)
    stated = ignored_dtype(new, run)
    if stated and stated.known and not ignored_dtype(old, run):
        value = str(stated.value).removeprefix("torch.")
        if value != "float32":
            yield ChangedDefault(
                "dtype", value, "float32", _in_init_kwargs(run, keyword, value), "the model's"
            )


def _in_init_kwargs(run: Run, keyword: str, value: str) -> str:
    pair = f"{keyword!r}: {value!r}"
    return (
        f"{pair} in model_init_kwargs"
        if "model_init_kwargs" in run.options
        else f"model_init_kwargs={{{pair}}}"
    )
