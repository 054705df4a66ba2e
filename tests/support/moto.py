"""moto's EC2 on loopback, behind a proxy that records requests and makes faults."""

import http.client
import json
import os
import re
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network
from urllib.parse import parse_qsl, urlencode

import botocore.session
from tests.support.cli import eventually

from covey_core.cloud import Credential

REGION = "eu-west-1"
CREDENTIAL = Credential("mine", "access-key", {"access-key": "AKIAMINE", "secret-key": "hunter2"})
CANONICAL, DEBIAN, STRANGER = "099720109477", "136693071363", "111111111111"
IMAGES = {
    "ami-0000000a": (CANONICAL, "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{}-server-20250101"),
    "ami-0000000b": (CANONICAL, "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{}-server-20250601"),
    "ami-0000000c": (STRANGER, "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{}-server-20251201"),
    "ami-0000000d": (CANONICAL, "ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-{}-server-20250701"),
    "ami-0000000e": (DEBIAN, "debian-12-{}-20250316-2053"),
}
"""Each id is followed by 0 for amd64, and by 1 for arm64."""


def refuse(code, message="No.", status=400):
    error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return lambda request, forward: (status, f"<Response><Errors>{error}</Errors></Response>".encode())


def lose_reply(request, forward):
    forward()


def see_nothing(request, forward):
    """A read from before anything was made."""
    status, body = forward()
    return status, re.sub(rb"(?s)<(reservationSet|volumeSet|securityGroupInfo)>.*</\1>", rb"<\1/>", body)


def behave(request, forward):
    return forward()


class Moto(ThreadingHTTPServer):
    """`faults` has, for each action, what to do with its next requests."""

    request_queue_size = 64

    def __init__(self, port, host):
        super().__init__((host, 0), _Proxy)
        self.port, self.url = port, f"http://{host}:{self.server_port}"
        self.faults, self.requests, self.lock = defaultdict(list), defaultdict(list), threading.Lock()
        self.ec2 = botocore.session.Session().create_client(
            "ec2",
            REGION,
            endpoint_url=f"http://127.0.0.1:{port}",
            aws_access_key_id="test",
            aws_secret_access_key="test",
        )
        self.public_network, self._public = ip_network("127.99.0.0/16"), {}

    def public(self, address):
        """moto's own public addresses are real ones, which no test may call."""
        return str(self.public_network[self._public.setdefault(address, len(self._public) + 1)])


class _Proxy(BaseHTTPRequestHandler):
    def do_POST(self):
        body, moto = self.rfile.read(int(self.headers["Content-Length"])), self.server
        request = dict(parse_qsl(body.decode()))
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}

        def forward():
            connection = http.client.HTTPConnection("127.0.0.1", moto.port)
            connection.request("POST", "/", urlencode(request), headers)
            with connection.getresponse() as reply:
                text = re.sub(r"(?<=<ipAddress>)[\d.]+", lambda at: moto.public(at[0]), reply.read().decode())
                return reply.status, text.encode()

        with moto.lock:  # moto is not safe for threads
            moto.requests[request["Action"]].append(request | headers)
            faults = moto.faults[request["Action"]]
            answer = (faults.pop(0) if faults else behave)(request, forward)
        if answer:
            self.send_response(answer[0])
            self.send_header("Content-Length", str(len(answer[1])))
            self.end_headers()
            self.wfile.write(answer[1])

    def log_message(self, *_):
        pass


@contextmanager
def running_moto(folder, host="127.0.0.1"):
    images = [
        {
            "ami_id": f"{id}{index}",
            "owner_id": owner,
            "name": name.format(arch),
            "architecture": machine,
            "public": True,
            "creation_date": f"2025-0{month}-01T00:00:00Z",
        }
        for month, (id, (owner, name)) in enumerate(IMAGES.items(), 1)
        for index, (arch, machine) in enumerate([("amd64", "x86_64"), ("arm64", "arm64")])
    ]
    (folder / "images.json").write_text(json.dumps(images))
    env = os.environ | {"MOTO_AMIS_PATH": str(folder / "images.json"), "MOTO_ENABLE_AMI_VALIDATION": "1"}
    command, log = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"], folder / "log"
    with log.open("wb") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:

        def port():
            assert server.poll() is None, log.read_text()
            return re.search(r"127\.0\.0\.1:(\d+)\D", log.read_text())

        try:
            with Moto(int(eventually(port)[1]), host) as moto:
                threading.Thread(target=moto.serve_forever, args=[0.05], daemon=True).start()
                yield moto
                moto.shutdown()
        finally:
            server.kill()
