"""The kinds of model, a file for each. This file imports none of them, and so no torch."""

from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

from schema_head.model.predictor import Predictor
from schema_head.model.spec import MODEL_FILES, Spec
from schema_head.protocol import SetupError

if TYPE_CHECKING:
    from schema_head.model.backbones.shared import Backbones

# Each is imported and asked in turn, so a kind that needs no torch goes first.
KINDS = [
    "schema_head.model.kinds.remote",
    "schema_head.model.legacy.label_head",
    "schema_head.model.kinds.labels",
    "schema_head.model.kinds.head",
    "schema_head.model.kinds.checkpoint",
    "schema_head.model.kinds.shortlist",
    "schema_head.model.kinds.decider",
    "schema_head.model.kinds.gliclass",
    "schema_head.model.kinds.entailment",
    "schema_head.model.kinds.language",
]


class Engines(ExitStack):
    """What the models that are loaded together share. An engine is imported and set up when a model first asks."""

    backbones: "Backbones | None" = None

    def torch(self, spec: Spec) -> "Backbones":
        if self.backbones is None:
            from schema_head.model.backbones.shared import Backbones
            from schema_head.model.runtime import quietly

            self.enter_context(quietly())
            self.backbones = Backbones(spec)
        return self.backbones


class Kind(Protocol):
    """A kind of model: a module with these two functions."""

    def recognises(self, spec: Spec) -> bool:
        """Whether the model is of this kind. It reads no weights, and raises SetupError for one that cannot work."""

    def load(self, spec: Spec, engines: Engines) -> Predictor: ...


def kind_of(spec: Spec) -> Kind:
    for name in KINDS:
        kind: Kind = import_module(name)
        if kind.recognises(spec):
            return kind
    raise SetupError(f"{spec.given} is not a model: it has none of {', '.join(MODEL_FILES)}.")
