"""The service's OpenAPI document, with the model's own fields and levels."""

from typing import Any

from shapframe.service.answers import plain
from shapframe.service.fields import Field
from shapframe.service.served import ServedModel

FINGERPRINT, WARNINGS = "X-Model-Fingerprint", "X-Warnings"

_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}
_KINDS: dict[str, dict[str, Any]] = {
    "number": {"type": ["number", "null"]},
    "boolean": {"type": ["boolean", "null"]},
    "time": {"type": ["string", "null"], "description": "An ISO 8601 date or time."},
    "duration": {"type": ["string", "null"], "format": "duration"},
}
_SUMMARIES = {
    "explain": "Each record's Shapley values: a line for each feature, method and output.",
    "reasons": "The ranked reasons of each declined record. An approved one has no lines.",
}
_HEADERS = {
    FINGERPRINT: "A digest that tells one model from another.",
    WARNINGS: "A JSON list of what was doubtful in the records, if anything was.",
}
_COLUMNS = {
    name: {"type": kind}
    for kind, names in [
        ("integer", ["sample", "rank", "row", "reference_rows"]),
        ("string", ["reason", "reference"]),
        ("boolean", ["protected", "omitted"]),
        (["boolean", "null"], ["unusual"]),
        (["number", "null"], ["contribution", "stderr", "stability"]),
        (["number", "null"], ["base", "prediction", "probability"]),
    ]
    for name in names
}
"""The other columns hold the model's own names and values, which may be of any type."""
_HEALTH = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("status", "model", "fingerprint")},
}
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {"type": "string"},
        "field": {"type": ["string", "null"], "description": "The field that is at fault."},
        "record": {"type": ["integer", "null"], "description": "Its record's position, from 0."},
    },
}


def document(
    served: ServedModel,
    columns: dict[str, list[str]],
    id_fields: list[str],
    max_bytes: int,
    needs_token: bool,
) -> dict[str, Any]:
    """The document, but for its `servers`. `columns` are those of each verb's table."""
    ids = {name: {"description": "Any value. It comes back in each line."} for name in id_fields}
    record = {
        "type": "object",
        "description": "null is a missing value, and other fields are ignored.",
        "required": [str(field.name) for field in served.fields if field.required],
        "properties": ids | {str(field.name): _schema(field) for field in served.fields},
    }
    refusals = {"400": "The Host header is not the service's."}
    refusals |= {"401": "The token is absent or wrong."} if needs_token else {}
    health = {
        "operationId": "health",
        "summary": "Whether the service is up.",
        "responses": {"200": {"description": "Up."} | _content(_HEALTH)} | _errors(refusals),
    }
    refusals |= {
        "400": "The body is not JSON, or the Host header is not the service's.",
        "413": f"The body is longer than {max_bytes:,} bytes.",
        "422": "A record is refused.",
    }
    paths = {
        f"/{verb}": {"post": _operation(verb, ids, names, refusals)}
        for verb, names in columns.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": served.title, "version": served.fingerprint},
        "paths": paths | {"/health": {"get": health}},
        "components": {
            "schemas": {"Record": record, "Error": _ERROR},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if needs_token else [],
    }


def _schema(field: Field) -> dict[str, Any]:
    if field.kind != "label":
        return _KINDS[field.kind]
    if not (levels := plain(field.levels)):
        return {"description": "A label."}
    return {
        "type": [*dict.fromkeys(_TYPES.get(type(level), "array") for level in levels), "null"],
        "enum": [*levels, None],
        "description": "The known labels. Any other is taken as the model takes it, or refused.",
    }


def _operation(
    verb: str, ids: dict[str, Any], columns: list[str], refusals: dict[str, str]
) -> dict[str, Any]:
    record = {"$ref": "#/components/schemas/Record"}
    line = ids | {name: _COLUMNS.get(name, {}) for name in columns}
    lines = {"type": "array", "items": {"type": "object", "properties": line}}
    headers = {
        n: {"description": text, "schema": {"type": "string"}} for n, text in _HEADERS.items()
    }
    table = "The table's lines. `sample` is the record's position, from 0."
    return {
        "operationId": verb,
        "summary": _SUMMARIES[verb],
        "requestBody": {"required": True}
        | _content({"oneOf": [record, {"type": "array", "items": record}]}),
        "responses": {"200": {"description": table, "headers": headers} | _content(lines)}
        | _errors(refusals),
    }


def _errors(refusals: dict[str, str]) -> dict[str, Any]:
    error = _content({"$ref": "#/components/schemas/Error"})
    return {status: {"description": text} | error for status, text in refusals.items()}


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
