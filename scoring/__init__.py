"""From requests to responses: strategies, and the scorers that run them here or ask a server."""

if __name__ == "scoring":  # In a checkout, `from scoring import load_scorer` finds this folder and not compat/scoring.
    from schema_head.protocol.errors import RequestError as RequestError
    from schema_head.scoring.loading import load_scorer as load_scorer
    from schema_head.scoring.scorer import HeadScorer as HeadScorer
