"""Tab, pressed in real shells. One that is not installed is skipped."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Each loads the completion, then hides the command behind a function that records the completed line.
RECORD = 'envcheck() { echo "$*" >> completed; }'
SHELLS = {
    "bash --norc": f'eval "$(_ENVCHECK_COMPLETE=bash_source envcheck)"; {RECORD}',
    "zsh -f": f'autoload compinit; compinit -u; eval "$(_ENVCHECK_COMPLETE=zsh_source envcheck)"; {RECORD}',
    "fish --no-config": "_ENVCHECK_COMPLETE=fish_source envcheck | source; "
    'function envcheck; echo "$argv" >> completed; end',
}
COMPLETED = {
    "doct": "doctor",
    "doctor --dri": "doctor --driver",
    "doctor --format js": "doctor --format json",
    "doctor --from listi": "doctor --from listing.txt",
    "doctor --ignore vllm-device-mis": "doctor --ignore vllm-device-mismatch",
    "rules show vllm-device-mis": "rules show vllm-device-mismatch",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_choices_files_and_rule_ids(shell, tmp_path):
    if not shutil.which(shell.split()[0]):
        pytest.skip("this shell is not installed")
    (tmp_path / "listing.txt").touch()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "HOME": str(tmp_path), "TERM": "dumb"}
    keys = "\n".join([SHELLS[shell], *(f"envcheck {start}\t" for start in COMPLETED), "exit\n"])
    keyboard, terminal = pty.openpty()
    os.write(keyboard, keys.encode())
    command = ["setsid", "--ctty", "--wait", *shell.split()]
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    subprocess.run(command, cwd=tmp_path, env=variables, timeout=120, **streams)
    os.close(keyboard)
    os.close(terminal)
    assert (tmp_path / "completed").read_text().splitlines() == list(COMPLETED.values())
