"""The Ansible module lockstep.k8s.apply: a thin layer over the JSON of the `lockstep` command."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule, env_fallback

DOCUMENTATION = r"""
module: apply
short_description: Apply Kubernetes manifests, immutable ones included
description:
  - Runs C(lockstep apply) on the host, or C(lockstep diff) in check mode, or C(lockstep delete).
  - An immutable Secret or ConfigMap gets a new name for each content, and the references to it in
    the same task follow. With O(allow_replace), an object is deleted and re-created when no update
    can reach the wanted state.
  - A field that leaves the definition leaves the object, as with C(apply=true) in
    C(kubernetes.core.k8s).
  - No Secret's value is shown, so the task needs no C(no_log).
author: The Lockstep maintainers
requirements: [The lockstep command]
attributes:
  check_mode: {description: Says what would change and writes nothing., support: full}
  diff_mode: {description: Shows each field that changes., support: full}
options:
  definition:
    description: An object, a list of objects, or YAML text with any number of documents.
    type: raw
    aliases: [resource_definition, inline]
  src:
    description: A file of manifests, or a folder of them, on the host.
    type: path
  namespace:
    description: The namespace of the objects that name none, and of the set.
    type: str
  kubeconfig:
    description: A kubeconfig's path on the host, or its content. Also E(K8S_AUTH_KUBECONFIG).
    type: raw
  context:
    description: The kubeconfig's context. Also E(K8S_AUTH_CONTEXT).
    type: str
  state:
    description: V(absent) deletes the whole O(set) if one is given, and else the named objects.
    type: str
    choices: [present, absent]
    default: present
  wait:
    description: Wait until every object is ready, or has gone. A failed Job ends the wait at once.
    type: bool
    default: false
  wait_timeout:
    description: How many seconds to wait, also for the old object of a replacement to go.
    type: int
    default: 120
  set:
    description: Remember the objects under this name, and prune those that have left.
    type: str
  allow_replace:
    description: Delete and re-create what no update can change.
    type: bool
    default: false
  fixed_names:
    description: Keep the names of immutable objects as they are written.
    type: bool
    default: false
  force_conflicts:
    description: Overwrite fields that another writer set, as C(kubernetes.core.k8s) does.
    type: bool
    default: true
  binary_path:
    description: The C(lockstep) command, if it is not in the host's PATH.
    type: path
"""

EXAMPLES = r"""
- name: Change an immutable Secret under its own name
  lockstep.k8s.apply:
    namespace: shop
    fixed_names: true
    allow_replace: true
    definition:
      apiVersion: v1
      kind: Secret
      metadata: {name: db}
      immutable: true
      stringData: {password: "{{ db_password }}"}

- name: Apply a template, prune what has left it, and wait for the rollout
  lockstep.k8s.apply:
    definition: "{{ lookup('template', 'shop.yaml.j2') }}"
    set: shop
    wait: true
"""

RETURN = r"""
objects:
  description: Each object with its C(outcome), as in the output of C(lockstep apply -o json).
  returned: when the command has reached the cluster
  type: list
  elements: dict
names:
  description: The generated name of each version, by its kind and its name in the definition.
  returned: when the command has reached the cluster
  type: dict
  sample: {Secret: {db: db-x7k2m9qd4f}}
"""

Json = Any

# These can hold secrets.
_HIDDEN = ("definition", "kubeconfig")

_ARGUMENTS = {
    "definition": {"type": "raw", "aliases": ["resource_definition", "inline"], "no_log": True},
    "src": {"type": "path"},
    "namespace": {"type": "str"},
    "kubeconfig": {
        "type": "raw",
        "no_log": True,
        "fallback": (env_fallback, ["K8S_AUTH_KUBECONFIG"]),
    },
    "context": {"type": "str", "fallback": (env_fallback, ["K8S_AUTH_CONTEXT"])},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "wait": {"type": "bool", "default": False},
    "wait_timeout": {"type": "int", "default": 120},
    "set": {"type": "str"},
    "allow_replace": {"type": "bool", "default": False},
    "fixed_names": {"type": "bool", "default": False},
    "force_conflicts": {"type": "bool", "default": True},
    "binary_path": {"type": "path"},
}


def kubeconfig_path(module: AnsibleModule) -> str | None:
    kubeconfig = module.params["kubeconfig"]
    if not kubeconfig:
        return None
    text = json.dumps(kubeconfig) if isinstance(kubeconfig, dict) else str(kubeconfig)
    # Content must stay off the command line, which other users and error messages can show.
    if "\n" not in text and not text.lstrip().startswith("{"):
        return str(Path(text).expanduser())
    # Only its owner can read this folder, and Ansible removes it.
    path = Path(module.tmpdir, "kubeconfig")
    path.write_text(text)
    return str(path)


def command(module: AnsibleModule) -> list[str]:
    params = module.params
    flags = {
        "output": "json",
        "kubeconfig": kubeconfig_path(module),
        "context": params["context"],
        "default-namespace": params["namespace"],
        "set": params["set"],
    }
    absent = params["state"] == "absent"
    if not (absent and params["set"]):
        flags["filename"] = params["src"] or "-"
    if absent:
        verb = "delete"
        flags["dry-run"] = module.check_mode
    else:
        verb = "diff" if module.check_mode else "apply"
        for option in ("allow_replace", "fixed_names", "force_conflicts"):
            flags[option.replace("_", "-")] = params[option]
    if verb != "diff":
        flags.update(wait=params["wait"], timeout=f"{params['wait_timeout']}s")
    program = params["binary_path"] or module.get_bin_path("lockstep", required=True)
    given = {name: value for name, value in flags.items() if value not in (None, "")}
    return [program, verb, *(f"--{name}={value}" for name, value in given.items())]


def standard_input(definition: Json) -> str:
    if isinstance(definition, list):
        # A list that `from_yaml_all` made has an empty item for each empty document.
        return json.dumps([each for each in definition if each])
    return definition if isinstance(definition, str) else json.dumps(definition)


def title(entry: Json) -> str:
    return f"{entry['kind']} {'/'.join(filter(None, (entry['namespace'], entry['name'])))}"


def as_diff(entry: Json) -> Json:
    before, after = [], []
    for difference in entry.get("differences", []):
        live, wanted = (json.dumps(difference[side]) for side in ("live", "wanted"))
        before.append(f"{difference['path']}: {live}\n")
        # A Secret's values are hidden, and so look alike.
        after.append(f"{difference['path']}: {wanted}{' (changed)' * (live == wanted)}\n")
    return {
        "before_header": title(entry),
        "after_header": f"{title(entry)}, {entry['outcome']}",
        "before": "".join(before),
        "after": "".join(after) or f"({entry['outcome']})\n",
    }


def generated_names(objects: list[Json]) -> Json:
    names: dict[str, dict[str, str]] = {}
    for entry in objects:
        if "versionOf" in entry and entry["outcome"] in ("created", "unchanged", "updated"):
            names.setdefault(entry["kind"], {})[entry["versionOf"]] = entry["name"]
    return names


def main() -> None:
    module = AnsibleModule(
        _ARGUMENTS,
        supports_check_mode=True,
        mutually_exclusive=[("definition", "src")],
        required_if=[
            ("state", "present", ("definition", "src"), True),
            ("state", "absent", ("definition", "src", "set"), True),
        ],
    )
    # Ansible would blank each word of the definition wherever it appears, names included. The
    # command prints no secret, so it is enough to leave those options out of the result.
    module.no_log_values.clear()
    shown = {name: module.params[name] for name in _ARGUMENTS if name not in _HIDDEN}
    result: Json = {"invocation": {"module_args": shown}}

    code, output, errors = module.run_command(
        command(module),
        data=standard_input(module.params["definition"]),
        expand_user_and_vars=False,
    )
    if not output:
        module.fail_json(msg=errors.strip() or f"lockstep exited with {code}", **result)
    warnings = [line for line in errors.splitlines() if line.startswith("warning: ")]
    for line in warnings:
        module.warn(line.removeprefix("warning: "))

    report = json.loads(output)
    objects = report["objects"]
    result.update(changed=report["changed"], objects=objects, names=generated_names(objects))
    problems = [entry for entry in objects if "reason" in entry or entry["outcome"] == "failed"]
    if module._diff:
        changes = [
            each for each in objects if each["outcome"] not in ("unchanged", "blocked", "failed")
        ]
        result["diff"] = [as_diff(entry) for entry in changes]
    # For `lockstep diff`, 1 only means that there is a difference.
    if problems or (code != 0 and not module.check_mode):
        causes = [f"{title(entry)}: {entry['message']}" for entry in problems]
        module.fail_json(msg="\n".join(causes or warnings), **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
