"""Plays the scenes in a sandbox of their own."""

import argparse
import importlib
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

from demo import scenes
from demo.stage import Stage, styled
from sandbox.client import Sandbox, launch
from sandbox.host import ROOT, SandboxError


def _scenes() -> dict[str, str]:
    """Each scene's module, by a name such as "main-job" for s10_main_job.py."""
    modules = sorted(each.name for each in pkgutil.iter_modules(scenes.__path__))
    return {module.partition("_")[2].replace("_", "-"): module for module in modules}


def _play(name: str, sandbox: Sandbox) -> None:
    scene = importlib.import_module(f"demo.scenes.{_scenes()[name]}")
    title, _, introduction = (scene.__doc__ or name).partition("\n")
    stage = Stage(sandbox, namespace=name)
    print("\n" + styled(1, f"== {title.rstrip('.')} ".ljust(96, "=")))
    stage.say(introduction)
    scene.play(stage)
    stage.clear()


def main() -> None:
    parser = argparse.ArgumentParser(prog="demo", description=__doc__)
    parser.add_argument("scenes", nargs="*", choices=_scenes(), help="default: all")
    parser.add_argument("--binaries", type=Path, default=ROOT / "build/bin")
    arguments = parser.parse_args()

    directory = Path(tempfile.mkdtemp(prefix="lockstep-demo-"))
    print("Starting a real kube-apiserver and RabbitMQ, and Lockstep's four servers, on loopback.")
    print("The nodes are simulated; their pods' logins are real.", flush=True)
    try:
        with launch(directory, arguments.binaries.absolute()) as sandbox:
            for name in arguments.scenes or _scenes():
                _play(name, sandbox)
            sandbox.down()
        print("\nEvery claim held.")
    except SandboxError as error:
        sys.exit(f"\ndemo: {error}\nThe logs are in {directory}/logs")
    except KeyboardInterrupt:
        shutil.rmtree(directory)
        sys.exit(130)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
