"""A log in, the cause of its first real failure out."""
