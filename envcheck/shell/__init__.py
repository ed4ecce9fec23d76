"""The commands that a bash script would run, found without running it."""
