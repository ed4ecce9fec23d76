"""The checks of verl's own options."""
