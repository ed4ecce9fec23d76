"""What tools/record_machine.py has recorded on real machines."""

import json
from pathlib import Path

import pytest

import envcheck
from tools.calibrate.compare import errors

FOLDERS = sorted(Path(__file__).with_name("recordings").iterdir())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_doctor_fails_a_machine_just_when_a_stage_did(folder):
    statuses = json.loads((folder / "stages.json").read_text()).values()
    assert "passed" in statuses
    assert envcheck.doctor(dump=folder / "snapshot.json").fails() == ("failed" in statuses)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_term_of_the_memory_model_is_within_a_tenth_of_its_readings(folder):
    for reading in json.loads((folder / "readings.json").read_text()):
        assert {term: error for term, error in errors(reading).items() if abs(error) > 0.1} == {}
