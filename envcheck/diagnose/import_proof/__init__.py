"""Follow the imports and calls that a run will make, through source that is never run."""
