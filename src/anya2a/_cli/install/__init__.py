"""What `anya2a install` writes, and where."""
