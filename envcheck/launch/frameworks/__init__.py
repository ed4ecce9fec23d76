"""What is particular to each framework's launch files, in a module named as its file in rules/frameworks.

registry.py says what such a module offers. A framework with no commands of its own needs none.
"""
