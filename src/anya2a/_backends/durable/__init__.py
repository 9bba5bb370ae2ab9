"""Running a function again from its steps."""
