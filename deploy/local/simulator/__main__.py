"""The simulator's command line."""

import argparse
import logging
import threading
from pathlib import Path

from sandbox.kube import Kube
from simulator.issuer import Issuer
from simulator.kubelet import Kubelet
from simulator.session import Journal


def main() -> None:
    parser = argparse.ArgumentParser(prog="simulator", description="See docs/sandbox.md.")
    parser.add_argument("--kubeconfig", type=Path, required=True)
    parser.add_argument("--journal", type=Path, required=True, help="where to record logins")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    kube = Kube(arguments.kubeconfig)
    threading.Thread(target=Issuer(kube).run, daemon=True).start()
    Kubelet(kube, Journal(arguments.journal)).run()


if __name__ == "__main__":
    main()
