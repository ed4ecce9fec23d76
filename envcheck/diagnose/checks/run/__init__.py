"""The refusals that trainers and engines make at start-up, decided from the launch files."""
