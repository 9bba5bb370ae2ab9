"""Server plumbing that knows no agent."""
