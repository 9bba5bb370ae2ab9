"""From settings to running objects. Nothing else builds them."""
