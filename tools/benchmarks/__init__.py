"""Speed and memory, measured side by side with other tools.

docs/reference/measurements.md has the figures.
"""
