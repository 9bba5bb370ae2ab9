"""Processes that own a port."""
