"""A watched copy of one kind of object."""

import logging
import time
import urllib.parse
from collections.abc import Callable
from typing import NoReturn

from sandbox.kube import FAILURES, Json, Kube


class Mirror:
    """Keeps `objects`, by the metadata field `key`, equal to the server's list."""

    def __init__(self, kube: Kube, path: str, key: str, field_selector: str = "") -> None:
        self.objects: dict[str, Json] = {}
        self._kube = kube
        self._path = path
        self._key = key
        self._query = {"fieldSelector": field_selector}

    def follow(self, changed: Callable[[str], None], listed: Callable[[], None]) -> NoReturn:
        while True:
            try:
                version = self._list(changed)
                listed()
                for event in self._kube.watch(self._path, self._query | version):
                    key = event["object"]["metadata"][self._key]
                    if event["type"] == "DELETED":
                        self.objects.pop(key, None)
                    else:
                        self.objects[key] = _trimmed(event["object"])
                    changed(key)
            except FAILURES as error:
                logging.info("watching %s: %s", self._path, error)
            time.sleep(0.5)

    def _list(self, changed: Callable[[str], None]) -> dict[str, str]:
        listing = self._kube.get(f"{self._path}?{urllib.parse.urlencode(self._query)}")
        before = self.objects
        self.objects = {each["metadata"][self._key]: _trimmed(each) for each in listing["items"]}
        for key in before.keys() | self.objects.keys():
            changed(key)
        return {"resourceVersion": listing["metadata"]["resourceVersion"]}


def _trimmed(obj: Json) -> Json:
    obj["metadata"].pop("managedFields", None)
    return obj
