"""The web console: a static page, and the private routes that it reads as a caller."""
