"""What to run in a sandbox, and within which limits."""

from dataclasses import dataclass, field

# The first process writes one of these words to its status pipe, then a space and the detail.
REFUSED = "refused"
LEFT_OUT = "left-out"
STARTED = "started"
EXITED = "exited"


@dataclass(frozen=True)
class Spec:
    command: list[str]
    folder: str
    variables: dict[str, str]
    memory_bytes: int  # for all the processes together
    layer_bytes: int  # for all that they write
    threads: int = 4096
    # Folders that stay visible and writable wherever they lie, even under /tmp.
    kept: list[str] = field(default_factory=list)
    # Named pipes that lead out of the sandbox. Nothing else does.
    pipes: list[str] = field(default_factory=list)
    # Files to write before the command starts, by path. They are gone afterwards, so without isolation
    # they must be new.
    files: dict[str, str] = field(default_factory=dict)
    # Files and folders that show as empty.
    hidden: list[str] = field(default_factory=list)
    # Without isolation only the limits hold, and the promise that no process is left behind.
    isolated: bool = True
