"""Run the user's own script in a sandbox, on a CPU, with a tiny model. See docs/concepts/rehearsal.md.

`inside` runs in the script's processes and sends events. The rest runs in envcheck: it sets the sandbox up,
follows the events, and decides whose fault a failure is.
"""
