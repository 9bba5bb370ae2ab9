"""`anya2a demo`."""
