"""Each command with its flags. `--help` loads all of these files, so heavy imports go inside their functions."""
