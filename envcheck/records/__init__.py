"""The frozen records that the layers meet at: facts go in, and findings come out."""
