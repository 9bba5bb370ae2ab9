"""One remote agent: discovery, credentials, retries, and streams that heal."""
