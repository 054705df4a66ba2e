"""An image server, in the simplestreams format, that has the tests' Debian image as debian/12."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.lxd import image

from covey_providers.libraries import host_architecture


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.server.files[self.path.lstrip("/")]
        self.send_response(200)
        self.end_headers()
        if isinstance(content, bytes):
            self.wfile.write(content)
            return
        self.server.asked.set()
        self.server.flowing.wait()
        with content.open("rb") as file:
            shutil.copyfileobj(file, self.wfile)

    def log_message(self, *_):
        pass


def _files(release):
    about = {"os": "debian", "release": release}
    text = json.dumps({"architecture": os.uname().machine, "creation_date": 1, "properties": about}).encode()
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:xz") as archive:
        (entry := tarfile.TarInfo("metadata.yaml")).size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    meta, root = packed.getvalue(), image() / "rootfs.tar"

    def item(path, before, **more):
        with root.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.sha256(before)).hexdigest()
        return {"ftype": path, "path": path, "size": 1, "sha256": digest, **more}

    combined = item("", meta)["sha256"]
    first = {"ftype": "lxd.tar.xz", "path": "meta", "size": len(meta), "combined_rootxz_sha256": combined}
    items = {"meta": first | {"sha256": hashlib.sha256(meta).hexdigest()}, "root": item("root.tar.xz", b"")}
    product = about | {"arch": host_architecture(), "aliases": f"debian/{release}"}
    products = {"debian": product | {"versions": {"20250101_00:00": {"items": items}}}}
    listing = {"datatype": "image-downloads", "path": "images.json", "products": ["debian"]}
    return {
        "streams/v1/index.json": json.dumps({"index": {"images": listing}}).encode(),
        "images.json": json.dumps({"products": products}).encode(),
        "meta": meta,
        "root.tar.xz": root,
    }


@contextmanager
def serving_images(lxd, release="12"):
    """`asked` is set by a download, which waits while `flowing` is clear."""
    with ThreadingHTTPServer((f"{lxd.net}.254", 0), _Handler) as server:
        server.files, server.url = _files(release), "http://{}:{}".format(*server.server_address)
        server.asked, server.flowing = threading.Event(), threading.Event()
        server.flowing.set()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.flowing.set()
            server.shutdown()
