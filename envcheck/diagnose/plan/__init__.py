"""One set of changes that clears all of a report's findings together. docs/concepts/plan.md describes it."""
