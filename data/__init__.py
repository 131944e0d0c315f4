"""Tables and records, read from files and written to them."""
