"""From an address to the agent's card, and the ways to call it."""
