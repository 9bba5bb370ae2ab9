"""From text to frozen settings: where they are, and what they may say."""
