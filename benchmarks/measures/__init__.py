"""One file per measure. Each has a `measure(rounds)` that returns a `Result`."""
