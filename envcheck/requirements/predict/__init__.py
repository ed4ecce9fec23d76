"""The environment that an install plan would leave, worked out with nothing installed."""
