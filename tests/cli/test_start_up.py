import signal
import subprocess
import sys

import pytest

# Runs the command as its console script does, and sends it Ctrl-C as one module starts to load.
INTERRUPTED = """
import os, signal, sys

module = sys.argv.pop(1)

def interrupt(event, arguments):
    if event == "import" and arguments[0] == module:
        os.kill(os.getpid(), signal.SIGINT)

sys.addaudithook(interrupt)
from envcheck.cli import main
main()
"""


@pytest.mark.parametrize("module", ["typer", "envcheck.errors", "envcheck.commands.facts", "envcheck.probe"])
def test_ctrl_c_while_modules_load_ends_the_command_in_silence(module):
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, module, "doctor"], capture_output=True)
    assert (done.stdout, done.stderr) == (b"", b"")
    assert done.returncode in (-signal.SIGINT, 130)  # a shell shows both as 130


def test_doctor_loads_neither_pydantic_nor_rich(envcheck, environment):
    environment.add("torch", "2.8.0")
    done = envcheck("doctor", "--python", environment.root, PYTHONPROFILEIMPORTTIME=1)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.err.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"pydantic", "rich"}
