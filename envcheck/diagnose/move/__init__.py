"""What moving to another stack does to a run that sets nothing anew."""
