"""A loaded model, under the name that requests use for it."""

from dataclasses import replace
from typing import Any

from schema_head.model.kinds.remote import RemotePredictor
from schema_head.model.predictor import Predictor
from schema_head.model.spec import Spec
from schema_head.model.trained_states import read_trained_states, was_trained_on
from schema_head.protocol import Text


class ServedModel:
    def __init__(self, spec: Spec, predictor: Predictor) -> None:
        self.spec, self.name, self.predictor, self.info = spec, spec.name, predictor, predictor.info
        self.remote = predictor if isinstance(predictor, RemotePredictor) else None
        if spec.temperatures:
            self.info = replace(self.info, temperatures=spec.temperatures.temperature_by_type)
        elif self.info.uncalibrated:
            self.info = replace(self.info, warnings=(*self.info.warnings, self.info.uncalibrated))
        self._trained = read_trained_states(spec.root)

    def was_trained_on(self, state: Text) -> bool:
        return was_trained_on(state, self._trained)

    def facts(self) -> dict[str, Any]:
        shown = {name: getattr(self.info, name) for name in ("context_length", "device", "dtype", "fingerprint")}
        return {"model": self.name, **self.info.sizes, **shown}
