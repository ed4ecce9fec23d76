"""Reward functions meet every row, and completions that a random model would never write."""
