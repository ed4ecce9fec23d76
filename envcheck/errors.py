"""The one error that a user can cause."""

from envcheck.secrets import redact


class InputError(ValueError):
    """Bad usage or unreadable input. The message names the cause; the command exits 2."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))  # it often quotes the user's input


class NoInstallFileError(InputError):
    """A file that was given as one that installs packages is something else, such as a launch script."""
