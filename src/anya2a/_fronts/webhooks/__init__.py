"""Webhooks: readers of the log that post each event to an address."""
