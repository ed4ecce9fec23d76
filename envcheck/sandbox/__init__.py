"""Run a command so that it can change, end and reach nothing outside. See docs/concepts/sandbox.md.

`running` starts util-linux's unshare, whose child is `first_process`. That builds the file system and starts
the command. The package knows nothing of training.
"""
