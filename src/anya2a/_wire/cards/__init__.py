"""Agent cards of every version, and their signatures."""
