"""From credentials to a principal, and each account's share of a gateway."""
