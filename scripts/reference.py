"""Writes docs/reference from the CRDs, the programs' --help and the protos.

`make reference` runs it. With --check it writes nothing, and fails if a page is out of date.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

type Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
SERVERS = ["lockstep-gateway", "lockstep-naming", "lockstep-amqp", "lockstep-nodes"]
BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "minLength": "length at least {}",
    "maxLength": "length at most {}",
    "minItems": "{} or more items",
    "maxItems": "at most {} items",
    "minProperties": "{} or more keys",
    "maxProperties": "at most {} keys",
    "pattern": "matches `{}`",
}


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def prose(text: str) -> str:
    """Keeps Markdown from reading `<name>` or `.*` outside backticks as markup."""
    parts = text.split("`")
    parts[::2] = [re.sub(r"([<*])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in line) + " |"
        for line in lines
    )


def schema_type(schema: Json) -> str:
    if schema.get("x-kubernetes-int-or-string"):
        return "integer or string"
    if "items" in schema:
        return f"list of {schema_type(schema['items'])}"
    if "additionalProperties" in schema:
        return f"map of {schema_type(schema['additionalProperties'])}"
    return str(schema.get("format", schema.get("type", "any")))


def schema_rules(schema: Json) -> list[str]:
    rules = [text.format(schema[key]) for key, text in BOUNDS.items() if key in schema]
    if "enum" in schema:
        rules.append("one of " + ", ".join(f"`{value}`" for value in schema["enum"]))
    rules += [prose(rule["message"]) for rule in schema.get("x-kubernetes-validations", [])]
    if "items" in schema:
        rules += [f"each: {rule}" for rule in schema_rules(schema["items"])]
    return rules


def schema_rows(path: str, schema: Json, required: bool) -> Iterator[list[str]]:
    rules = ["required"] * required + schema_rules(schema)
    yield [f"`{path}`", schema_type(schema), prose(schema.get("description", "")), "; ".join(rules)]
    if "items" in schema:
        path, schema = f"{path}[]", schema["items"]
    for name, child in schema.get("properties", {}).items():
        yield from schema_rows(f"{path}.{name}", child, name in schema.get("required", []))


def resource_page(crd: Json) -> list[str]:
    spec = crd["spec"]
    (version,) = spec["versions"]
    schema = version["schema"]["openAPIV3Schema"]
    names = [spec["names"]["plural"], *spec["names"].get("shortNames", [])]
    page = [
        f"# {spec['names']['kind']}",
        prose(schema["description"]),
        f"API version `{spec['group']}/{version['name']}`; {spec['scope'].lower()}; "
        f"for kubectl, {' or '.join(f'`{name}`' for name in names)}.",
        *(f"Rule: {rule}." for rule in schema_rules(schema)),
    ]
    for part in ("spec", "status"):
        rows = schema_rows(part, schema["properties"][part], part in schema.get("required", []))
        page += [f"## {part.title()}", table(["Field", "Type", "Meaning", "Rules"], list(rows))]
    return page


def help_sections(binaries: Path, program: str, *verb: str) -> list[str]:
    text = run(binaries / program, *verb, "--help").replace(f"{binaries}/", "")
    tidy = re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.splitlines()))
    sections = [f"## {' '.join([program, *verb])}", f"```text\n{tidy.strip()}\n```"]
    listed = text.partition("SUBCOMMANDS:")[2].partition("\n\n")[0]
    for inner in re.findall(r"^  (\w+) ", listed, re.MULTILINE):
        sections += help_sections(binaries, program, *verb, inner)
    return sections


class ProtoFile:
    """One file's descriptor. Comments are found by a path of field numbers and indices."""

    def __init__(self, descriptor: Json) -> None:
        self._file = descriptor
        self._comments = {
            tuple(place.get("path", [])): place.get("leadingComments", "")
            + place.get("trailingComments", "")
            for place in descriptor["sourceCodeInfo"]["location"]
        }

    def services(self) -> Iterator[str]:
        for i, service in enumerate(self._file.get("service", [])):
            yield from (f"## Service {service['name']}", self._comment(6, i))
            for j, method in enumerate(service["method"]):
                request = "a stream of " * method.get("clientStreaming", False)
                response = "a stream of " * method.get("serverStreaming", False)
                yield f"### {method['name']}"
                yield (
                    f"Takes {request}{self._link(method['inputType'])} "
                    f"and returns {response}{self._link(method['outputType'])}."
                )
                yield self._comment(6, i, 2, j)

    def types(self) -> Iterator[str]:
        for i, message in enumerate(self._file.get("messageType", [])):
            yield from self._message(message["name"], message, 4, i)
        for i, enum in enumerate(self._file.get("enumType", [])):
            yield from self._enum(enum["name"], enum, 5, i)

    def _comment(self, *path: int) -> str:
        text = re.sub(r"(?m)^ ", "", self._comments.get(path, ""))
        # Indented lines are aligned by hand.
        return re.sub(r"(?m)(^  .*\n)+", r"```text\n\g<0>```\n", prose(text)).strip()

    def _link(self, type_name: str) -> str:
        ours = re.fullmatch(r"\.(lockstep\.(\w+)\.v1)\.(.+)", type_name)
        if not ours:
            return type_name.rpartition(".")[2]
        package, short, name = ours.groups()
        page = "" if package == self._file["package"] else f"grpc-{short}.md"
        return f"[{name}]({page}#{name.replace('.', '').lower()})"

    def _type(self, field: Json, maps: dict[str, Json]) -> str:
        if entry := maps.get(field.get("typeName", "").rpartition(".")[2]):
            return f"map of {self._type(entry['field'][1], {})}"
        scalar = field["type"].removeprefix("TYPE_").lower()
        name = self._link(field["typeName"]) if "typeName" in field else scalar
        if field["label"] == "LABEL_REPEATED":
            return f"list of {name}"
        return f"optional {name}" if field.get("proto3Optional") else name

    def _message(self, name: str, message: Json, *path: int) -> Iterator[str]:
        nested = message.get("nestedType", [])
        maps = {each["name"]: each for each in nested if each.get("options", {}).get("mapEntry")}
        rows = [
            [f"`{field['name']}`", self._type(field, maps), self._comment(*path, 2, i)]
            for i, field in enumerate(message.get("field", []))
        ]
        yield from (f"### {name}", self._comment(*path))
        yield table(["Field", "Type", "Meaning"], rows) if rows else "No fields."
        for i, inner in enumerate(nested):
            if inner["name"] not in maps:
                yield from self._message(f"{name}.{inner['name']}", inner, *path, 3, i)
        for i, enum in enumerate(message.get("enumType", [])):
            yield from self._enum(f"{name}.{enum['name']}", enum, *path, 4, i)

    def _enum(self, name: str, enum: Json, *path: int) -> Iterator[str]:
        rows = [[f"`{v['name']}`", self._comment(*path, 2, i)] for i, v in enumerate(enum["value"])]
        yield from (f"### {name}", self._comment(*path), table(["Value", "Meaning"], rows))


def grpc_pages() -> Iterator[tuple[str, list[str]]]:
    image = json.loads(run("buf", "build", "--exclude-imports", "--output=-#format=json"))["file"]
    for package in sorted({file["package"] for file in image}):
        files = [ProtoFile(file) for file in image if file["package"] == package]
        page = [f"# {package}", *(block for file in files for block in file.services())]
        page += ["## Types", *(block for file in files for block in file.types())]
        yield f"grpc-{package.split('.')[1]}.md", page


def all_pages(binaries: Path) -> dict[str, str]:
    pages = {
        f"{path.stem}.md": resource_page(yaml.safe_load(path.read_text()))
        for path in sorted((ROOT / "deploy/helm/lockstep/crds").glob("*.yaml"))
    }
    pages["cli.md"] = ["# The command line", *help_sections(binaries, "lockstep")]
    pages["servers.md"] = ["# The servers' flags"]
    for server in SERVERS:
        pages["servers.md"] += help_sections(binaries, server)
    pages |= grpc_pages()
    index = [f"- [{page[0].removeprefix('# ')}]({name})" for name, page in pages.items()]
    pages["README.md"] = ["# Reference", "\n".join(index)]
    notice = "<!-- Generated by `make reference`. Edit the CRD, the flag or the proto instead. -->"
    return {name: "\n\n".join(filter(None, [notice, *page])) + "\n" for name, page in pages.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binaries", type=Path, default=ROOT / "build/bin")
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    folder = ROOT / "docs/reference"
    wanted = all_pages(arguments.binaries.resolve())
    found = {path.name: path.read_text() for path in folder.glob("*.md")}
    stale = sorted(name for name in wanted | found if wanted.get(name) != found.get(name))
    if stale and arguments.check:
        sys.exit(f"out of date in docs/reference: {', '.join(stale)}; run `make reference`")
    folder.mkdir(exist_ok=True)
    for name in stale:
        if name in wanted:
            (folder / name).write_text(wanted[name])
        else:
            (folder / name).unlink()


if __name__ == "__main__":
    main()
