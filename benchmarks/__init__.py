"""What anya2a costs in CPU, next to its peers. `scripts/bench` runs it."""
