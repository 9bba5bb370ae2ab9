"""The handles that programs hold, over `Tasks`."""
