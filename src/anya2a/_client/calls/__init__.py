"""One call to an agent, on whichever route works."""
