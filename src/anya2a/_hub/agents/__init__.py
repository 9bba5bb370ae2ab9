"""The agents that a hub runs."""
