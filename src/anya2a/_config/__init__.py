"""Settings: where they are, what they may say, and the agents that they make."""
