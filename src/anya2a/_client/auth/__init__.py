"""Credentials. `anya2a.auth` is their public face."""
