"""A codec for each version of A2A: its JSON to the model, and back."""
