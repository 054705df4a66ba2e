"""Where nothing boots, LXD containers take the instances' addresses, and run their user data.

The cloud's networks are to lie in `PRIVATE` and `PUBLIC`, which are parts of LXD's that it does not lease.
"""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec
from tests.support.charms import shell_charm
from tests.support.cli import EXAMPLES, eventually, page

from covey.client import Home

PRIVATE, PUBLIC = "{}.208/28", "{}.224/28"
QUIET = "--model-default", "charmhub-url="

_SERVE = """
echo $JUJU_UNIT_NAME $JUJU_MODEL_UUID >/srv/index.html
systemd-run python3 -m http.server -d /srv 80; open-port 80
until python3 -c 'import socket; socket.create_connection(("127.0.0.1", 80))' 2>/dev/null; do sleep 0.1; done
"""


def site(folder):
    """A charm whose page gives its unit's name and its model's UUID."""
    return shell_charm(folder, "site", {"start": _SERVE})


def model_of(user):
    (shown,) = user.json("show-model").values()
    return shown["model-uuid"]


def tell(user, access, config):
    """Gives the client the cloud, with more config, and its credential."""
    cloud = msgspec.structs.replace(access.cloud, config=access.cloud.config | config)
    with Home(user.home).edit() as known:
        known.clouds[cloud.name] = cloud
        known.credentials[cloud.name] = {access.credential.name: access.credential}


@contextmanager
def standing_in(lxd, instances, user_data, set_up="true"):
    """`instances()` gives the addresses of each that is running, by its id."""
    done, booted = threading.Event(), {}
    subprocess.run(["ip", "neighbour", "flush", "dev", lxd.name], check=True)  # of earlier tests' addresses

    def follow():
        while not done.wait(0.3):
            present = instances()
            for id in booted.keys() - present.keys():
                del booted[id]
                lxd("delete", "--force", f"vm-{id}")
            for id, addresses in present.items():
                shell = "exec", f"vm-{id}", "--", "sh", "-ec"
                if is_new := id not in booted:
                    booted[id] = set()
                    lxd("launch", "-q", "debian12", f"vm-{id}", "-c", "security.nesting=true")
                    lxd(*shell, f"until ip route | grep -q default; do sleep 0.1; done; {set_up}")
                for address in addresses - booted[id]:
                    lxd(*shell, f"ip address add {address}/24 dev eth0")
                booted[id] |= addresses
                if is_new:
                    lxd(*shell, "cat >/data; chmod +x /data; /data", input=user_data(id))

    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(follow)
        try:
            yield
        finally:
            done.set()
            following.result()


def two_users_share(users, lxd, access, folder, holdings, openings):
    """One's controller runs on the cloud, and the other's on this host. Both have the same names.

    Straight from the cloud, `holdings()` gives the ids of all that it has, and `openings(id)` the TCP
    ports that are open to all on an instance.
    """
    (first, second), cloud, bystanders = users, access.cloud, holdings()
    tell(first, access, {})
    tell(second, access, {"controller-address": f"{lxd.net}.254"})

    def serve(user):
        user("deploy", site(folder), "--base", "debian@12")
        user("expose", "site")
        user("wait", "--timeout", "3m")
        machine = user.json("status")["machines"]["0"]
        assert openings(machine["instance-id"]) == {80}
        return machine["dns-name"], f"site/0 {model_of(user)}"

    second("bootstrap", "local", "staging", *QUIET)
    second("destroy-model", "default", "--no-prompt")
    second("add-model", "default", cloud.name)
    address, model = serve(second)
    theirs = holdings()

    first("bootstrap", cloud.name, "staging", "--bootstrap-base", "debian@12", *QUIET)
    own = first.json("status", "-m", "admin")["machines"]["0"]
    (endpoint,) = Home(first.home).read().account().api_endpoints
    assert endpoint == f"{own['dns-name']}:17070" and int(own["dns-name"].rpartition(".")[2]) >= 224
    assert openings(own["instance-id"]) == {17070, 17071, 17072}
    inside = lxd("exec", f"vm-{own['instance-id']}", "--", "sh", "-c", "ss -tlnH; ls /run")
    assert ":17070" in inside and ":17074" not in inside and "covey-door" not in inside
    other_address, other_model = serve(first)
    assert page(other_address, 80) == other_model != model
    assert first.json("cloud-resources", "--orphans") == second.json("cloud-resources", "--orphans") == []

    first("destroy-controller", "staging", "--destroy-all-models", "--no-prompt")
    assert holdings() == theirs > bystanders
    assert page(address, 80) == model
    second("kill-controller", "staging", "--no-prompt")
    assert holdings() == bystanders


def a_stack_comes_and_goes(covey, access, holdings, openings):
    """Nothing boots, so its deployment is still waiting when it is removed."""
    bystanders, words = holdings(), ("deploy", EXAMPLES.with_name("stacks") / "server.yaml", "s")
    tell(covey, access, {})
    covey("bootstrap", "local", "staging", *QUIET)
    covey("add-model", "shop", access.cloud.name, "--config", "image-map=default: debian@12")
    assert "not enforced" not in covey(*words, "--dry-run")
    covey(*words)

    def attached():
        return (
            covey.json("show-stack", "s")["resources"].get("attachment", {}).get("status")
            == "CREATE_COMPLETE"
        )

    eventually(attached, 120)
    instance = covey.json("status")["machines"]["0"]["instance-id"]
    eventually(lambda: openings(instance) == {8080})
    assert {"machine", "volume"} <= {one["kind"] for one in covey.json("cloud-resources")}
    covey("remove-stack", "s", "--destroy-storage", "--no-prompt")
    covey("wait", "--timeout", "3m")
    assert not {"machine", "volume"} & {one["kind"] for one in covey.json("cloud-resources")}
    covey("destroy-model", "shop", "--no-prompt")
    assert holdings() == bystanders
