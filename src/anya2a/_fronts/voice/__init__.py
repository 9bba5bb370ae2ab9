"""Callers who speak, and hear the answer."""
