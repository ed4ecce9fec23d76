"""Run the stack for real, in stages."""
