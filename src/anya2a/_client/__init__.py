"""One remote agent: discovery, credentials, retries, and the recovery of broken streams."""
