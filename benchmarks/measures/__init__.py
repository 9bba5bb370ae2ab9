"""One file per measure. Each has a `measure(plan)` that returns a list of `Result`."""
