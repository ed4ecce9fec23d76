"""Measure the tensors of real TRL steps, to hold the memory model to them.

See docs/contributing/measuring.md.
"""
