"""Requests to one agent: addresses, redirects, retries and sockets."""
