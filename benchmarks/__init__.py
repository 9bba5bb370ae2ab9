"""What anya2a costs in CPU, time and memory, next to its peers. `scripts/bench` runs it."""
