"""Renders templates as Ansible's template module does, for differential_test.cc.

It reads {"partials": {NAME: TEXT}, "cases": [{"text", "variables"}]} from standard input, and
prints a list with {"output"} or {"error"} for each case.
"""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any


def render_all(request: dict[str, Any], folder: Path) -> list[dict[str, str]]:
    # Ansible reads its settings when it is imported, and must not find the user's.
    (folder / "ansible.cfg").touch()
    os.environ.update(ANSIBLE_HOME=str(folder), ANSIBLE_CONFIG=str(folder / "ansible.cfg"))
    from ansible.module_utils.common.text.converters import to_bytes
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.loader import init_plugin_loader
    from ansible.template import Templar, trust_as_template

    init_plugin_loader()
    for name, text in request["partials"].items():
        (folder / name).write_bytes(text.encode())
    templar = Templar(DataLoader()).copy_with_new_env(searchpath=[str(folder)])

    def render(case: dict[str, Any]) -> dict[str, str]:
        templar.available_variables = {"ansible_managed": "Ansible managed"} | case["variables"]
        try:
            result = templar.template(trust_as_template(case["text"]), escape_backslashes=False)
            written = to_bytes("" if result is None else result, errors="surrogate_or_strict")
            return {"output": written.decode()}
        except Exception as error:
            return {"error": ascii(error)}

    return [render(case) for case in request["cases"]]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        json.dump(render_all(json.load(sys.stdin), Path(scratch)), sys.stdout)
