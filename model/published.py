"""What the models that are served as they were published, with no head of ours, have in common."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from transformers import CONFIG_MAPPING, PreTrainedConfig, PreTrainedModel

from schema_head.model.backbones.loading import CONFIG_FILE, read_config
from schema_head.model.backbones.shared import shards
from schema_head.model.encoders import TOKENIZER_FILE
from schema_head.model.files import read_settings
from schema_head.model.fingerprint import at_commit, fingerprint
from schema_head.model.network import Network
from schema_head.model.predictor import UNCALIBRATED, Info
from schema_head.model.spec import Spec
from schema_head.protocol import SetupError, parse_request
from schema_head.render.tokens import Frame

TRAIN_IT = "To train a model on it, use train-head --backbone."
TRIAL = parse_request(
    {
        "state": "It is raining.",
        "questions": {
            "wet": {"type": "noul", "instructions": "Is it wet?"},
            "sky": {"type": "choice", "instructions": "What is the weather?", "criteria": {"sun": None, "rain": None}},
        },
    }
)


class _Typed(BaseModel):
    model_type: str


def unservable(spec: Spec, cause: str) -> SetupError:
    return SetupError(f"{spec.given} cannot be served: {cause}")


def published_config(spec: Spec) -> PreTrainedConfig | None:
    """The configuration of a transformers model, if the spec is one. It refuses one that no kind can serve."""
    if not (spec.manifest or (spec.snapshot / CONFIG_FILE).is_file()):
        return None
    check_known(spec, model_type(spec), "its type")
    check_readable(spec, config := read_config(spec.snapshot))
    return config


def model_type(spec: Spec) -> str:
    return read_settings(spec.snapshot / CONFIG_FILE, _Typed).model_type


def check_known(spec: Spec, kind: str, what: str) -> None:
    """Refuses a type of model that only remote code could build."""
    if kind not in CONFIG_MAPPING:
        cause = f"transformers does not know {what}, {kind}, and remote code is never run. Try upgrading it."
        raise unservable(spec, cause)


def check_readable(spec: Spec, config: PreTrainedConfig) -> None:
    """Refuses weights or a tokenizer in a form that is not read."""
    if getattr(config, "quantization_config", None):
        raise unservable(spec, "its weights are quantised. Use the model that they were made from.")
    if not (spec.snapshot / TOKENIZER_FILE).is_file():
        raise unservable(spec, f"it has no {TOKENIZER_FILE}. Save its tokenizer with a recent transformers.")


def architecture(config: PreTrainedConfig) -> str:
    return str((config.architectures or [config.model_type])[0])


def entailment_label(config: PreTrainedConfig) -> int | None:
    """The index of the label "entailment", if there is one. Models order their labels differently."""
    labels = config.id2label or {}
    found = [int(index) for index, name in labels.items() if name.lower().startswith("entail")]
    return found[0] if len(found) == 1 and len(labels) > 1 else None


def published_info(
    network: Network,
    spec: Spec,
    whole: PreTrainedModel,
    frame: Frame,
    what: str,
    *,
    settings: Sequence[str] = (),
    calibrated: bool = False,
    **facts: Any,
) -> Info:
    """Describes such a model. `what` is its kind, in a word, and `settings` names other files that decide answers."""
    name, root = type(whole).__name__, spec.snapshot
    wording = json.dumps([network.encoder.name, vars(frame), entailment_label(whole.config)])
    files = [root / file for file in (TOKENIZER_FILE, *settings)]
    return network.describe(
        spec,
        f"The {what} model {name}, as it was published.",
        root / CONFIG_FILE,
        fingerprint=at_commit(fingerprint(wording, files, shards(root)), spec.commit),
        architectures=[name],
        uncalibrated="" if calibrated or (spec.manifest and spec.manifest.temperature_by_type) else UNCALIBRATED,
        **facts,
    )
