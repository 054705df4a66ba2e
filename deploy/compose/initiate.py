"""Makes the replica set and the user that a node's settings name. It is harmless to repeat.

It runs beside the first member: until there is a user, MongoDB lets loopback do these two things.
"""

import json
import sys
from pathlib import Path

import tenacity
from pymongo import MongoClient
from pymongo.errors import OperationFailure, PyMongoError
from pymongo.uri_parser import parse_uri

_UNAUTHORIZED, _ALREADY_INITIALIZED = 13, 23
# MongoDB's usual 10 s to replace a silent primary is longer than a node's lease.
_TIMING = {"electionTimeoutMillis": 3000, "heartbeatIntervalMillis": 750}


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(PyMongoError),
    wait=tenacity.wait_fixed(1),
    stop=tenacity.stop_after_delay(120),
    reraise=True,
)
def initiate(uri: str) -> None:
    parts = parse_uri(uri)
    # The user can be made only while this member is the primary.
    members = [
        {"_id": number, "host": f"{host}:{port}", "priority": 1 if number else 2}
        for number, (host, port) in enumerate(parts["nodelist"])
    ]
    with MongoClient("127.0.0.1", directConnection=True) as own:
        for command in (
            {
                "replSetInitiate": {
                    "_id": parts["options"]["replicaSet"],
                    "members": members,
                    "settings": _TIMING,
                }
            },
            {"createUser": parts["username"], "pwd": parts["password"], "roles": ["root"]},
        ):
            try:
                own.admin.command(command)
            except OperationFailure as failure:
                if failure.code not in (_UNAUTHORIZED, _ALREADY_INITIALIZED):
                    raise
    with MongoClient(uri) as client:
        client.list_database_names()


if __name__ == "__main__":
    initiate(json.loads(Path(sys.argv[1]).read_bytes())["mongo_uri"])
