"""Jupyter notebooks, read and never run."""
