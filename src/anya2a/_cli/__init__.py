"""The `anya2a` command. `main` declares it; each other file does one command's work, and loads when that runs."""
