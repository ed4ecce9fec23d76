import json
from dataclasses import asdict
from pathlib import Path

import pytest

from tools.calibrate.compare import errors
from tools.calibrate.trials import ENGINE_TRIALS, TRIALS, VERL_TRIALS

READINGS = json.loads(Path(__file__).with_name("readings.json").read_text())


def label(reading):
    trial = reading["trial"]
    use = "held-out" if trial["held_out"] else "fitted"
    name, version = next(iter(reading["packages"].items()))
    return f"{use}-{name}{version}-{trial['model']}"


@pytest.mark.parametrize("reading", READINGS, ids=label)
def test_every_term_is_within_a_tenth_of_a_real_step(reading):
    assert {term: error for term, error in errors(reading).items() if abs(error) > 0.1} == {}


def test_the_readings_are_of_the_committed_trials():
    def keys(trials):
        return {json.dumps(trial, sort_keys=True) for trial in trials}

    assert keys(each["trial"] for each in READINGS) == keys(
        map(asdict, (*TRIALS, *VERL_TRIALS, *ENGINE_TRIALS))
    )
