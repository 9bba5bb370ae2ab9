"""Agents as tools for a language model, in Python and over MCP."""
