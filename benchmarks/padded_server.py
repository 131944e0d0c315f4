"""The baseline of the HTTP benchmark: the same server, with padded batches in arrival order."""

from collections.abc import Sequence
from unittest import mock

import serve_head
from schema_head.model.predictor import Logits, Pause, no_pause
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.strategy import Plan


class PaddedScorer(HeadScorer):
    def fits(self, plans: Sequence[Plan]) -> bool:
        return len(plans) <= self.settings.max_batch_requests

    def run(self, batch: Sequence[Plan], *, plain: bool = False, pause: Pause = no_pause) -> Logits:
        return super().run(batch, plain=True)


if __name__ == "__main__":
    with mock.patch("schema_head.scoring.loading.HeadScorer", PaddedScorer):
        serve_head.main()
