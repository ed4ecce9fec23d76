"""Rehearse small projects with planted faults, and their mended twins, in a real environment.

python -m tools.rehearsals ENVIRONMENT [NAME...]
"""
