"""Loads the models of specs together, and tries each."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from schema_head.model.kinds import Engines, kind_of
from schema_head.model.predictor import Predictor
from schema_head.model.spec import Spec
from schema_head.protocol import SetupError, parse_request, reading

_log = logging.getLogger("schema_head")


def load_predictors(specs: Sequence[Spec]) -> list[Predictor]:
    """Loads each model. With --device auto, what an accelerator cannot hold or run goes to the CPU."""
    try:
        with (engines := Engines()):
            return _load(specs, engines)
    except (SetupError, RuntimeError) as error:
        if not (engines.backbones and (fault := engines.backbones.accelerator_fault(error))):
            raise
    _log.warning("Using the CPU, because the model cannot run on %s: %s", engines.backbones.device, fault)
    engines.backbones.release()
    return load_predictors([replace(spec, device="cpu") for spec in specs])


def _load(specs: Sequence[Spec], engines: Engines) -> list[Predictor]:
    kinds = list(map(kind_of, specs))  # All are checked before any weights are downloaded.
    predictors = [kind.load(spec, engines) for kind, spec in zip(kinds, specs, strict=True)]
    if engines.backbones:
        engines.backbones.prepare()
    for spec, predictor in zip(specs, predictors, strict=True):
        spec.check_temperatures(predictor.info.fingerprint)
        # A server was tried when it was chosen, and a bundled model is known to run on a CPU.
        if spec.server or (spec.fingerprint and predictor.info.device == "cpu"):
            continue
        trial = {"state": "a", "questions": predictor.info.trial_questions, "options": {"permutations": 2}}
        # An architecture that cannot run stops the start, not the first request.
        with reading(f"{spec.given} failed its trial request"):
            predictor.logits([predictor.encode(parse_request(trial))])
    return predictors
