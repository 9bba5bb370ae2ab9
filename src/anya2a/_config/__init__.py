"""Settings: where they are (`files`), what they may say (`schema`), and the agents that they make (`agents`)."""
