"""What the predictors with weights of their own have in common: a head and an adapter on a shared backbone."""

import json
from typing import ClassVar, Generic, TypeVar

from schema_head.model import adapters
from schema_head.model.backbones.shared import Shared, shards
from schema_head.model.fingerprint import at_commit, fingerprint
from schema_head.model.head import SchemaHead
from schema_head.model.label_term import LabelTerm
from schema_head.model.network import Network
from schema_head.model.spec import Spec
from schema_head.render.blocks import Encoder

Head = TypeVar("Head", bound=SchemaHead | LabelTerm)


class Trained(Network, Generic[Head]):
    weights_file: ClassVar[str]  # Of its head.

    def __init__(self, spec: Spec, shared: Shared, encoder: Encoder, head: Head, wording: object) -> None:
        """Attaches the adapter. `wording` is whatever decides the prompts, for the fingerprint."""
        super().__init__(shared, encoder)
        self.head, self.taps = head, head.taps
        self.known = spec.manifest.questions if spec.manifest else {}
        small = [spec.head / self.weights_file] if spec.head else []
        if spec.adapter:
            self.adapter = f"model_{shared.users}"
            shared.adapters.attach(spec.adapter, self.adapter)
            small.append(spec.adapter / adapters.WEIGHTS_FILE)
        real, module = spec.tiny is None, self.backbone.module
        settings = json.dumps([wording, head.taps, spec.tiny], sort_keys=True)
        own = fingerprint(settings, small, shards(spec.snapshot) if real else [])
        self.info = self.describe(
            spec,
            f"A schema-v1 head on a {module.config.model_type} backbone.",
            spec.head or spec.tokenizer_folder,
            # Users' files hold these models' fingerprints, so the commit counts only if the user named one.
            fingerprint=at_commit(own, spec.commit if "@" in spec.given else None),
            architectures=[type(module).__name__, type(head).__name__],
            warnings=() if real else ("This model has random weights, for tests. Its answers mean nothing.",),
            questions={key: one.question.model_dump() for key, one in self.known.items()},
            sizes={"head_params": sum(parameter.numel() for parameter in head.parameters()), "taps": list(head.taps)},
        )
