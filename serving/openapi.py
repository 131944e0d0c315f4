"""The OpenAPI document."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from schema_head.protocol import Request, Response
from schema_head.serving import schemas
from schema_head.serving.decision_requests import DecisionRequest

_ERRORS = {
    401: "The API key is missing or wrong.",
    403: "A page of another site may not use a server that has no key.",
    404: "No such model.",
    413: "The body is too large.",
    415: "The Content-Encoding is neither gzip nor zstd.",
    422: "The request is invalid, or past a limit.",
    429: "The server is overloaded. Retry-After gives the seconds to wait.",
    500: "The model failed.",
    502: "The engine that runs the model failed, or is gone.",
    503: "The model can no longer answer, or the server is stopping.",
    504: "No answer within the server's timeout.",
}
_SCORING = (401, 403, 404, 413, 415, 422, 429, 500, 502, 503, 504)
# By path: its operation's id, summary, request, response and errors.
_JSON_ROUTES: dict[str, tuple[str, str, type[BaseModel] | None, type[BaseModel], tuple[int, ...]]] = {
    "/v1/systemone": ("systemOne", "Answer typed questions about a state", Request, Response, _SCORING),
    "/v1/batch": ("batch", "Answer many such requests", schemas.BatchRequest, schemas.BatchResponse, _SCORING),
    "/v1/decisions": ("decisions", "The same, in OpenAI's format", DecisionRequest, schemas.DecisionResponse, _SCORING),
    "/v1/models": ("models", "List the served models", None, schemas.ModelList, (401,)),
    "/v1/questions": ("questions", "The questions of a fixed-label model", None, schemas.OwnQuestions, (401, 404)),
    "/health": ("health", "Whether the server can answer", None, schemas.Health, (503,)),
}
_OTHER_ROUTES = {
    "/model_info": ("modelInfo", "Facts about the first model", "application/json", "object"),
    "/server_info": ("serverInfo", "The settings that benchmark runners check", "application/json", "object"),
    "/metrics": ("metrics", "Prometheus metrics", "text/plain", "string"),
}


def document(*, keyed: bool) -> dict[str, Any]:
    models = [model for _, _, *pair, _ in _JSON_ROUTES.values() for model in pair if model] + [schemas.Error]
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )

    def content(model: type[BaseModel]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": references[model, "validation"]}}}

    paths = {}
    for path, (name, summary, request, response, errors) in _JSON_ROUTES.items():
        responses = {"200": {"description": "Success.", **content(response)}}
        responses |= {str(status): {"description": _ERRORS[status], **content(schemas.Error)} for status in errors}
        operation: dict[str, Any] = {"operationId": name, "summary": summary, "responses": responses}
        if request:
            operation["requestBody"] = {"required": True, **content(request)}
        if keyed and path.startswith("/v1/"):
            operation["security"] = [{"key": []}]
        paths[path] = {"post" if request else "get": operation}
    for path, (name, summary, media_type, kind) in _OTHER_ROUTES.items():
        success = {"description": "Success.", "content": {media_type: {"schema": {"type": kind}}}}
        paths[path] = {"get": {"operationId": name, "summary": summary, "responses": {"200": success}}}
    paths["/v1/questions"]["get"]["parameters"] = [{"name": "model", "in": "query", "schema": {"type": "string"}}]
    definitions["$defs"][Request.__name__]["required"].remove("questions")  # A fixed-label model has its own.
    return {
        "openapi": "3.1.0",
        "info": {"title": "Schema Head", "version": version("schema-head")},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }
