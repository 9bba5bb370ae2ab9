"""The event log. `log` says what is stored; `database` and `drivers` run it; the SQL is in `sql/`."""
