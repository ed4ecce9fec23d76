"""A request in, a lock folder out."""
