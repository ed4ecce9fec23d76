"""Stand-ins for the programs that a launch script calls: `python -m envcheck_rehearsal.shell NAME ...`."""
