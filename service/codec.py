"""Messages to and from JSON, with refusals that name the mistake, and their schema."""

import re
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from lipwise.service.messages import Command, Incoming, ServerEvent, ServiceError, Transcript

_TYPE = re.compile(r'"type"\s*:\s*"([a-z_]{1,20})"')


@cache
def commands() -> TypeAdapter[Command]:
    return TypeAdapter(Annotated[Command, Field(discriminator="type")])


@cache
def server_events() -> TypeAdapter[ServerEvent]:
    return TypeAdapter(Annotated[ServerEvent, Field(discriminator="type")])


def encode(event: object) -> str:
    return to_json(event, inf_nan_mode="null", fallback=lambda number: number.item()).decode()


def explained(error: ValidationError) -> ServiceError:
    first = error.errors(include_input=False, include_url=False)[0]
    if first["type"] == "json_invalid":
        return ServiceError("bad_json", first["msg"])
    if first["type"] == "union_tag_invalid":
        known = first["ctx"]["expected_tags"]
        return ServiceError("unknown_type", f"'type' must be one of {known}")
    if not first["loc"]:
        return ServiceError("bad_message", "a message must be a JSON object with a 'type'")
    return ServiceError("bad_message", f"{'.'.join(map(str, first['loc'])):.100}: {first['msg']}")


def validated[Model: Incoming](model: type[Model], given: str | bytes | dict[str, Any]) -> Model:
    """`given` is JSON, or its fields."""
    try:
        if isinstance(given, dict):
            return model.model_validate(given, extra="ignore")
        return model.model_validate_json(given, extra="ignore")
    except ValidationError as error:
        raise explained(error) from None


def parse_command(text: str) -> Command:
    try:
        return commands().validate_json(text, extra="ignore")
    except ValidationError as error:
        refusal = explained(error)
        raise ServiceError(refusal.code, refusal.message, command=command_type(text)) from None


def command_type(message: str | bytes) -> str | None:
    """Of a message that is too large or too wrong to parse, so that its refusal can name it."""
    found = _TYPE.search(message) if isinstance(message, str) else None
    return found[1] if found else None


def schema() -> dict[str, Any]:
    """Validates any event. `$defs/Command` is for what a client sends."""
    parts, definitions = TypeAdapter.json_schemas(
        [
            ("Event", "serialization", server_events()),
            ("Command", "validation", commands()),
            ("Transcript", "serialization", TypeAdapter(Transcript)),
        ]
    )
    unions = {name: part for (name, _), part in parts.items() if "oneOf" in part}
    named = unions | definitions["$defs"]
    for definition in definitions["$defs"].values():
        definition.pop("additionalProperties", None)
        if "type" in definition["properties"]:
            definition["required"] = [*definition.get("required", []), "type"]
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "Lipwise", "$ref": "#/$defs/Event", "$defs": named}
