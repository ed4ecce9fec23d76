"""Facts from text: a pasted listing, or a snapshot."""

from envcheck.dumps.listing import read_listing

__all__ = ["read_listing"]
