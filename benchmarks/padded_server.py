"""The baseline of the HTTP benchmark: the same server, with padded batches in arrival order."""

from collections.abc import Sequence
from unittest import mock

import serve_head
from benchmarks.plain import plain_logits
from schema_head.model.predictor import Logits, Pause, no_pause
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.strategy import Plan


class PaddedScorer(HeadScorer):
    def fits(self, plans: Sequence[Plan]) -> bool:
        return len(plans) <= self.settings.max_batch_requests

    def run(self, batch: Sequence[Plan], *, pause: Pause = no_pause) -> Logits:
        return plain_logits(batch[0].model.predictor, [one for plan in batch for one in plan.to_run])


if __name__ == "__main__":
    with mock.patch("schema_head.scoring.loading.HeadScorer", PaddedScorer):
        serve_head.main()
