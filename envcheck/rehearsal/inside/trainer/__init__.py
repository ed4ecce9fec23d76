"""Everything built on transformers' Trainer: TRL, its subclasses and copies, and ms-swift."""

from . import arguments, generation, lifecycle

__all__ = ["arguments", "generation", "lifecycle"]
