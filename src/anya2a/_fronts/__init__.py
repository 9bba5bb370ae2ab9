"""One file per kind of caller, and the HTTP plumbing that they share."""
