"""Chat clients: each agent as a model behind OpenAI's chat completions API."""
