"""A folder for each kind of caller. They see the hub only as a principal does."""
