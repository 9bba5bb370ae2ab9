"""Runs turns, and owns ids, leases, cancellation and who may see what."""
