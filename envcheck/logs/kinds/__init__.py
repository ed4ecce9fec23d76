"""Rules for whole kinds of error. Each reads its error's particulars and looks them up in the index."""
