"""Calls Lockstep's three services: lists the nodes, renders a username for each, and creates them.

Generate the stubs first; docs/install.md shows how. The broker's password is in RABBITMQ_PASSWORD.
"""

import argparse
import json
import os
import secrets
import sys
from pathlib import Path
from typing import Any

import grpc
from lockstep.amqp.v1 import identities_pb2, identities_pb2_grpc
from lockstep.naming.v1 import naming_pb2, naming_pb2_grpc
from lockstep.nodes.v1 import inventory_pb2, inventory_pb2_grpc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--naming", default="127.0.0.1:7701")
parser.add_argument("--amqp", default="127.0.0.1:7702")
parser.add_argument("--nodes", default="127.0.0.1:7703")
parser.add_argument("--tls", type=Path, help="a folder with ca.crt, tls.key and tls.crt")
parser.add_argument("--management-url", required=True)
parser.add_argument("--broker", required=True, help="HOST:PORT for AMQP")
args = parser.parse_args()


def dial(address: str) -> Any:
    if args.tls is None:
        return grpc.insecure_channel(address)
    files = [(args.tls / name).read_bytes() for name in ("ca.crt", "tls.key", "tls.crt")]
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*files))


inventory = inventory_pb2_grpc.InventoryStub(dial(args.nodes))
listing = inventory_pb2.ListNodesRequest(label_selector="role=compute")
nodes = []
while True:
    page = inventory.ListNodes(listing, timeout=10)
    nodes += [node.name for node in page.nodes]
    if not page.next_page_token:
        break
    listing.page_token = page.next_page_token

rendered = naming_pb2_grpc.NamingStub(dial(args.naming)).Render(
    naming_pb2.RenderRequest(
        templates=[{"name": "user", "text": "monitor-{{ node }}"}],
        contexts=[json.dumps({"node": node}) for node in nodes],
    ),
    timeout=10,
)
usernames = [rendering.outputs[0] for rendering in rendered.renderings]

admin = {"username": "admin", "password": os.environ["RABBITMQ_PASSWORD"]}
ensured = identities_pb2_grpc.IdentitiesStub(dial(args.amqp)).EnsureUsers(
    identities_pb2.EnsureUsersRequest(
        broker={
            "management": {"url": args.management_url, **admin},
            "amqp": {"hosts": [args.broker]},
        },
        users=[
            {
                "owner": {"installation": "example", "name": username},
                "username": username,
                "password": secrets.token_urlsafe(),  # A real program stores it first.
                "rights": {"vhosts": [{"name": "/", "permissions": {"read": ".*"}}]},
            }
            for username in usernames
        ],
    ),
    timeout=30,
)
# A batch has a result for each item.
for username, result in zip(usernames, ensured.results, strict=True):
    print(f"{username}: {result.error.message or 'can log in'}")
sys.exit(any(result.HasField("error") for result in ensured.results))
