"""Where a run of each framework begins: one module each, named as the framework is in rules/frameworks."""
