"""A reward function that the trainer could not call, or that failed, and the columns that it reads."""

import re
from collections.abc import Mapping

from envcheck.catalog.rules import Remedy
from envcheck.diagnose.outcome import Fault
from envcheck.logs.failures import Error, Frame
from envcheck.logs.frames import askers, is_own, place
from envcheck.records.facts import Facts

_REWARD = re.compile(r"(?i:reward|score|accuracy)|ORM\b")
_CALLS_A_REWARD = re.compile(r"\b(?:reward_func|reward_fn|compute_score|score_fn)\(|/reward_manager/")
_FROM_TRL = ("prompts", "completions", "completion_ids", "trainer_state", "log_extra", "log_metric")
_FROM_VERL = ("data_source", "solution_str", "ground_truth", "extra_info")
_READS_DATA = re.compile(r"(?i)dataset|collat|/data/|data_utils|reward|_prepare_inputs|_generate_and_score")
_ROW_NAMES = r"x|ex|examples?|rows?|row_dict|sample|item|data|kwargs|inputs\[0\]"
_VERL_COLUMNS = {
    "reward_model": 'a struct such as {"style": "rule", "ground_truth": "42"}',
    "ground_truth": "a field of the reward_model column",
    "data_source": "the name by which the reward function is chosen",
    "prompt": "a list of chat messages; or name your column in data.prompt_key",
}
_WANTS_TEXT = re.compile(r"expected string or bytes-like|'list' object has no attribute '(?!shape|to')")
_WANTS_MESSAGES = re.compile(r"string indices must be integers|'str' object has no attribute 'get'")


def refused_reward_call(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    function, keyword = groups["function"], groups.get("keyword")
    called_as_one = error.frames and _calls_a_reward(error, error.frames[-1])
    named_as_one = _REWARD.search(function) and not function.startswith(
        ("_", "RewardTrainer", "RewardConfig")
    )
    is_method = "." in function and not function.endswith("__call__")
    if not (called_as_one or keyword in _FROM_TRL or (named_as_one and not error.frames and not is_method)):
        return None
    missing = re.findall(r"'(\w+)'", groups.get("missing", ""))
    name = function.rpartition(".")[2]
    if "verl/" in error.text or keyword in _FROM_VERL or name == "compute_score":
        why, fix = _verl_call(name, error)
    elif columns := [each for each in missing if each not in _FROM_TRL]:
        listed = " or ".join(columns)
        why = f"The trainer passes each column of the data set by its name, and the rows have no {listed}."
        fix = (
            f"Give the training and evaluation data a column {' and '.join(columns)}, or rename the "
            "parameter to the column that holds it. Leave remove_unused_columns off."
        )
    else:
        why = "The trainer passes the prompts, the completions, every column and more, by keyword."
        fix = f"Declare it as `def {name}({'self, ' if '.' in function else ''}completions, **kwargs)`."
    return Fault({"function": function, "why": why}, key=name, remedies=(Remedy(fix),))


def _verl_call(name: str, error: Error) -> tuple[str, str]:
    if "verl/workers/reward/function.py" in error.text:  # EasyR1's
        return (
            "EasyR1 passes a list of all the responses if the reward type is batch, and else one at a time.",
            "Set the reward type (batch or sequential) that the function was written for.",
        )
    return (
        "verl passes data_source, solution_str, ground_truth and extra_info, by keyword.",
        f"Declare it as `def {name}(data_source, solution_str, ground_truth, extra_info=None, **kwargs)`.",
    )


def failed_reward(_: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    """An exception that came out of the user's reward function."""
    calls = [at for at, frame in enumerate(error.frames) if _calls_a_reward(error, frame)]
    inside = [frame for frame in error.frames[calls[0] + 1 :] if is_own(frame)] if calls else []
    if not inside:
        return None
    where = place(inside[-1])
    if _WANTS_TEXT.search(error.headline):
        why = "It takes a list for text. Where prompts are chat messages, so is each completion."
        fix = f'At {where}, read the text as completion[0]["content"].'
    elif _WANTS_MESSAGES.search(error.headline):
        why = "It takes text for a message. A completion is a list of messages only where the prompt is one."
        fix = f"At {where}, use the text as it is; or make each prompt a list of chat messages."
    else:
        why = "One completion or row that the function cannot handle ends the run."
        fix = f"Handle that case at {where}, and return a low score for a completion that cannot be parsed."
    values = {"function": inside[0].function or "function", "type": error.type, "why": why}
    return Fault(
        values, remedies=(Remedy(fix),), severity=None if inside[-1] is error.frames[-1] else "warning"
    )


def missing_column(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    column = groups["column"]
    frame = next(iter(askers(error.frames)), None)
    in_verl = "verl/" in error.text or (not error.frames and column != "prompt")
    if in_verl and column in _VERL_COLUMNS:
        fix = f"Add {column} to every row of the training and validation files: {_VERL_COLUMNS[column]}."
    elif "said" in groups or _reads_a_row(error, column):
        fix = f"Add {column} to every split, or rename yours: dataset.rename_column(OLD, '{column}')."
    else:
        return None
    reader = place(frame) if frame and "said" not in groups else "The run"
    return Fault({"column": column, "reader": reader}, key=column, remedies=(Remedy(fix),))


def _reads_a_row(error: Error, column: str) -> bool:
    inner = askers(error.frames)[:2]  # a comprehension has a frame of its own
    if not inner:
        return False
    reads_data = any(_READS_DATA.search(f"{frame.path}:{frame.function}") for frame in inner)
    if reads_data and column == "prompt":
        return True
    in_reward = any(_calls_a_reward(error, frame) for frame in error.frames)
    rows = _ROW_NAMES if reads_data or in_reward else "examples?|row"
    return bool(re.search(rf"\b(?:{rows})(?:\[|\.pop\()['\"]{column}['\"]", error.source_at(inner[0])))


def _calls_a_reward(error: Error, frame: Frame) -> bool:
    in_trainer = frame.function in ("_calculate_rewards", "_compute_rewards_per_func", "compute_reward")
    return in_trainer or bool(_CALLS_A_REWARD.search(f"{frame.path} {error.source_at(frame)}"))
