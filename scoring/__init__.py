"""From requests to responses: strategies, and the scorers that run them here or ask a server."""
