"""Coding CLIs as agents: Claude Code on its own protocol, and the others on ACP."""
