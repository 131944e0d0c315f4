"""The bodies of the routes that describe the server."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from schema_head.data.flags import column_names
from schema_head.model.remote.client import SOFTWARE
from schema_head.model.remote.routes import ALIAS
from schema_head.render import schema_v1
from schema_head.scoring.served import ServedModel


def model_list(models: Sequence[ServedModel]) -> dict[str, Any]:
    """TypeSafe's list and OpenAI's, in one object."""
    by_name = {model.name: model for model in models}
    by_name.setdefault(ALIAS, models[0])
    return {
        "models": [
            {"name": name, "description": model.info.description, "release_date": model.info.release_date.isoformat()}
            for name, model in by_name.items()
        ],
        "object": "list",
        "data": [
            {"id": model.name, "object": "model", "owned_by": "schema-head", "label_scheme": schema_v1.NAME}
            for model in models
        ],
    }


def questions(model: ServedModel) -> dict[str, Any]:
    manifest, server = model.spec.manifest, model.spec.server
    columns = server.text_columns if server else column_names(manifest.text_column if manifest else None)
    return {"model": model.name, "questions": model.info.questions, **({"x_text_columns": columns} if columns else {})}


def _path(model: ServedModel) -> str:
    """Where the model is from. The address of another server is shown to nobody."""
    return model.name if model.remote else model.spec.given


def model_info(model: ServedModel) -> dict[str, Any]:
    return {
        "model_path": _path(model),
        "served_model_name": model.name,
        "is_generation": False,
        "has_image_understanding": model.info.reads_images,
        "model_type": "schema-head",
        "architectures": model.info.architectures,
        "x_software": SOFTWARE,
        **({"x_revision": model.spec.commit} if model.spec.commit else {}),
    }


def server_info(model: ServedModel) -> dict[str, Any]:
    return {
        "model_path": _path(model),
        "served_model_name": model.name,
        "disable_radix_cache": True,
        "mm_preprocess_cache_size_mb": 0,
        "enable_prefix_mm_cache": False,
        "enable_mm_global_cache": False,
        "speculative_algorithm": None,
        "context_length": model.info.context_length,
        "dtype": model.info.dtype,
        "attention_backend": model.info.attention,
        "version": version("schema-head"),
    }
