"""Writes the C++ types of Lockstep's resources from their CRDs. The build runs it.

    generate_api.py HEADER SOURCE CRD...

So a field is defined in one place, its CRD. lib/api/fields.h says which type each field gets.
"""

import re
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

Json = Any

NOTICE = "// Written by scripts/generate_api.py from the CRDs. Do not edit it."
# Every kind has these in its status, so lib/api/status.h has one type for them.
COMMON_STATUS = ("conditions", "observedGeneration")
KEYWORDS = {"namespace", "operator", "template"}


@dataclass(frozen=True)
class Field:
    key: str
    member: str
    type: str
    required: bool
    description: str


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return f"{words}_" if words in KEYWORDS else words


def capitalised(name: str) -> str:
    return name[0].upper() + name[1:]


class Kind:
    """The structs of one CRD, each after those that it contains."""

    def __init__(self, crd: Json) -> None:
        self.name: str = crd["spec"]["names"]["kind"]
        self.namespace = snake_case(self.name)
        self.structs: dict[str, tuple[Field, ...]] = {}
        self.constants: set[str] = set()
        # The struct of each schema that has been seen, so that a YAML alias gets the same one.
        self._struct_of: dict[int, str] = {}
        (version,) = crd["spec"]["versions"]
        parts = version["schema"]["openAPIV3Schema"]["properties"]
        for key in COMMON_STATUS:
            del parts["status"]["properties"][key]
        self._struct("Spec", "", parts["spec"])
        self._struct("Status", "", parts["status"])

    def _struct(self, name: str, parent: str, schema: Json) -> str:
        if id(schema) in self._struct_of:
            return self._struct_of[id(schema)]
        name = schema.get("title", name)
        fields = []
        for key, child in schema["properties"].items():
            required = key in schema.get("required", [])
            type_name = self._type(capitalised(key), name, child, required)
            fields.append(
                Field(key, snake_case(key), type_name, required, child.get("description", ""))
            )
        shape = [(each.key, each.type) for each in fields]
        if [(each.key, each.type) for each in self.structs.get(name, fields)] != shape:
            name = parent + name
        self.structs.setdefault(name, tuple(fields))
        self._struct_of[id(schema)] = name
        return name

    def _type(self, name: str, parent: str, schema: Json, required: bool) -> str:
        if "type" not in schema or schema.get("x-kubernetes-preserve-unknown-fields"):
            return "Json"
        if schema["type"] == "array":
            item = self._type(name.removesuffix("s"), parent, schema["items"], required=True)
            return f"List<{item}>"
        if "additionalProperties" in schema:
            return "StringMap"
        if schema.get("format") == "date-time":
            return "std::optional<absl::Time>"
        if schema["type"] == "string":
            self.constants.update(schema.get("enum", []))
            return "std::string"
        scalars = {"boolean": "bool", "integer": "int64_t"}
        plain = scalars.get(schema["type"]) or self._struct(name, parent, schema)
        return plain if required else f"std::optional<{plain}>"

    def declarations(self) -> list[str]:
        lines = [f"namespace {self.namespace} {{", ""]
        lines += [f'inline constexpr const char* k{c} = "{c}";' for c in sorted(self.constants)]
        for name, fields in self.structs.items():
            lines += ["", f"struct {name} {{", f"  bool operator==(const {name}&) const;", ""]
            for each in fields:
                lines += [f"  // {line}" for line in textwrap.wrap(each.description, 95)]
                lines.append(f"  {each.type} {each.member} = {{}};")
            lines += ["};", f"void Read(const Json& json, {name}& value);"]
            lines.append(f"Json ToJson(const {name}& value);")
        return [*lines, "", f"}}  // namespace {self.namespace}", ""]

    def definitions(self) -> list[str]:
        lines = [f"namespace {self.namespace} {{"]
        for name, fields in self.structs.items():
            lines += ["", f"bool {name}::operator==(const {name}&) const = default;"]
            lines += ["", f"void Read(const Json& json, {name}& value) {{"]
            lines += [f'  ReadMember(json, "{each.key}", value.{each.member});' for each in fields]
            lines += ["}", "", f"Json ToJson(const {name}& value) {{"]
            lines.append("  Json json = Json::object();")
            for each in fields:
                presence = "Presence::kRequired" if each.required else "Presence::kOptional"
                lines.append(f'  WriteMember(json, "{each.key}", value.{each.member}, {presence});')
            lines += ["  return json;", "}"]
        return [*lines, "", f"}}  // namespace {self.namespace}", ""]


def write(path: Path, includes: list[str], body: list[str]) -> None:
    lines = [NOTICE, *includes, "", "namespace lockstep::api {", "", *body]
    text = "\n".join([*lines, "}  // namespace lockstep::api", ""])
    # An edit that changes no type, such as one of a validation rule, then rebuilds nothing.
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    header, source, *crds = map(Path, sys.argv[1:])
    kinds = [Kind(yaml.safe_load(crd.read_text())) for crd in crds]
    declarations = [line for kind in kinds for line in kind.declarations()]
    write(header, ["#pragma once", '#include "lib/api/fields.h"'], declarations)
    definitions = [line for kind in kinds for line in kind.definitions()]
    write(source, [f'#include "lib/api/{header.name}"'], definitions)


if __name__ == "__main__":
    main()
