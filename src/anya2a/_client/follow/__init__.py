"""Following a remote task to its end, over connections that break."""
