"""Times a predictor's own work."""

import time
from collections.abc import Callable

import torch

from schema_head.model.predictor import Pause, no_pause
from schema_head.model.runtime import now


class Stopwatch:
    """It stands still while `pause` lets other requests run. `resume` then undoes what they changed."""

    def __init__(self, device: torch.device, pause: Pause, resume: Callable[[], None] = no_pause) -> None:
        self._device, self._pause, self._resume = device, pause, resume
        self._since = now(device)

    def step_aside(self) -> None:
        paused = time.perf_counter()
        self._pause()
        self._since += time.perf_counter() - paused
        self._resume()

    def lap(self) -> float:
        """The milliseconds since the last lap, or the start."""
        before, self._since = self._since, now(self._device)
        return 1000 * (self._since - before)
