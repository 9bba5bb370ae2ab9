"""The event log. `log` says what is stored; `sqlite` runs it; the SQL is in `sql/`."""
