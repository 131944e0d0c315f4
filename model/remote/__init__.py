"""A model on another server: its address, the client, and the two routes by which it is read. It imports no torch."""
