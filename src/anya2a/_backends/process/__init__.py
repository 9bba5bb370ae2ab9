"""Programs that an agent runs, and ending all that they start."""
