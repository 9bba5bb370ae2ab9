"""The `anya2a` command."""
