"""The parts of a lock folder's verify.py, which assembly.py joins into one file.

They run in the environment under test, where envcheck is not installed. So they start on the standard library
of Python 3.8, import each other only with `from ... import`, and share one namespace.
"""
