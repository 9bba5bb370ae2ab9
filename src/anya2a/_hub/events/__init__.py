"""Writing a task's events, and reading them back."""
