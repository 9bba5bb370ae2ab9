"""One thin connector for each kind of database."""
