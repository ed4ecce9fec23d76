"""Record what this machine and an environment on it show, as fixtures for tests/test_recordings.py.

    ./dev python -m tools.record_machine ENVIRONMENT tests/recordings/NAME

It needs no network, and stops within ten minutes. The environment needs TRL and peft.
"""

import argparse
import json
import os
import subprocess
import time
from dataclasses import asdict
from pathlib import Path

import envcheck
from envcheck.probe.interpreter import find_python
from envcheck.stages.script.sequence import NO_TELEMETRY, STAGES
from tools.calibrate.trials import TRIALS

_SECONDS = 570
_SHARE_OF_STAGES = 0.6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("environment")
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    python, folder, start = find_python(given.environment), given.folder, time.monotonic()
    os.environ.update(NO_TELEMETRY, HF_HUB_OFFLINE="1")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "snapshot.json").write_text(envcheck.snapshot(python=python) + "\n")
    _record_stages(python, folder / "stages.json", start + _SECONDS * _SHARE_OF_STAGES)
    _record_readings(python, folder / "readings.json", start + _SECONDS)
    print(f"Recorded {folder} in {time.monotonic() - start:.0f} s")


def _record_stages(python: Path, file: Path, deadline: float) -> None:
    """Only each stage's status: a detail may hold this machine's paths."""
    statuses = {}
    for name in STAGES:
        if (left := deadline - time.monotonic()) < 5:
            print(f"no time is left for {name}")
            continue
        for stage in envcheck.verify(python=python, stages=[name], timeout=left).stages or ():
            print(json.dumps(asdict(stage)), flush=True)
            statuses[stage.name] = stage.status
        file.write_text(json.dumps(statuses, indent=1) + "\n")


def _record_readings(python: Path, file: Path, deadline: float) -> None:
    """A trial that the GPU cannot hold is left out."""
    for number in range(len(TRIALS)):
        command = [str(python), "-m", "tools.calibrate", str(file), "--only", str(number)]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=deadline - time.monotonic()
            )
        except subprocess.TimeoutExpired:
            print(f"no time is left for trial {number} and those after it")
            return
        print(f"trial {number}: {done.stderr.splitlines()[-1] if done.returncode else 'read'}", flush=True)


if __name__ == "__main__":
    main()
