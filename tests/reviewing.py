"""A review that runs in the tests' own process, and the datasets that they review."""

import http.client
import json
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from threading import Thread
from urllib.parse import urlencode, urlsplit

import colour_detector
from helpers import bar, labelled, put, put_photo, voc

import insugen
from insugen.dataset import Instance
from insugen.geometry import bounds
from insugen.options import Options
from insugen.review.opening import open_review
from insugen.review.server import Server

SIZE = 400, 300
PATCH = 40, 40, 140, 70
STRING = bar((200, 150), 240, 30, 30)


class Client:
    """Makes the page's requests."""

    def __init__(self, address):
        self.address, self.url = address, urlsplit(address)

    def request(self, path, body=None, headers=(), **query):
        path = path if path.startswith("/") else self.url.path + path
        with closing(http.client.HTTPConnection(self.url.netloc, timeout=60)) as connection:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, f"{path}?{urlencode(query)}", data, dict(headers))
            response = connection.getresponse()
            response.data = response.read()
            return response

    def get(self, path, **query):
        response = self.request(f"api/{path}", **query)
        assert response.status == 200, response.data
        return json.loads(response.data)

    def change(self, photo, *edits, expect=200, **more):
        change = {"photo": photo, "revision": self.get(f"photos/{photo}")["revision"], "edits": edits, **more}
        response = self.request("api/changes", [change])
        assert response.status == expect, response.data
        answer = json.loads(response.data)
        return answer[0] if expect == 200 else answer["error"]

    def listed(self, **query):
        """The objects that the grid shows, in its order."""
        page = self.get("page", limit=100, **query)
        objects = {(photo["number"], o["id"]): o for photo in page["photos"] for o in photo["objects"]}
        return [objects[card["photo"], card["id"]] | card for card in page["cards"]]


@contextmanager
def reviewing(source, out=None, format=None, model=None, **options):
    with closing(Server(0)) as server, open_review(source, out, Options(**options), format, model) as review:
        thread = Thread(target=server.serve, args=[review])
        thread.start()
        client = Client(server.address)
        client.server = server
        try:
            client.get("status")
            yield client
        finally:
            server.stop()
            thread.join()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def prediction(score, label="insulator", points=STRING):
    return Instance(label, bounds(points), points, "model", score=score)


def output_with(folder, *photos, format="coco", splits=()):
    """An output of insugen's at `folder/out`, with a photo for each list of instances."""
    for number in range(len(photos)):
        labelled(folder / "src" / f"{number:02}.jpg", seed=number, size=SIZE)
    dataset = insugen.load(folder / "src")
    splits = splits or [None] * len(photos)
    photos = [
        replace(photo, instances=tuple(instances), split=split)
        for photo, instances, split in zip(dataset.photos, photos, splits, strict=True)
    ]
    insugen.save(
        replace(dataset, classes=("insulator", "gap"), photos=tuple(photos)), folder / "out", format, jobs=1
    )
    return folder / "out"


def doubted_photos(folder):
    """The colour detector sees a wrong class, two missed objects, a loose box and an empty one."""
    photos = [
        ([("string", PATCH), ("likely", (200, 150, 240, 190))], [("defect", PATCH)]),
        ([("sure", PATCH)], []),
        ([("sure", PATCH)], [("defect", (40, 40, 140, 105))]),
        ([], [("insulator", PATCH)]),
    ]
    for number, (patches, labels) in enumerate(photos):
        put_photo(folder / f"{number}.png", colour_detector.picture(number, *patches))
        put(folder / f"{number}.xml", voc(*labels, size=colour_detector.SIZE))
    return folder
