"""Looking at the nodes of a controller."""

from tests.support.cli import eventually

from covey.client import Home, lifecycle


def local_nodes(covey, name=""):
    home = Home(covey.home)
    return lifecycle.local_controller(home, home.read().account(name).uuid, print).nodes()


def balanced(covey, count):
    """Waits until so many nodes serve, with about as many models each. Returns them."""

    def check():
        listed = covey.run("nodes").returncode == 0 and covey.json("nodes")
        serving = {number: node for number, node in (listed or {}).items() if node["state"] == "serving"}
        loads = [node["models"] for node in serving.values()]
        is_whole = len(serving) == count and sum(loads) == sum(node["models"] for node in listed.values())
        return is_whole and max(loads) - min(loads) <= 1 and serving

    return eventually(check, 90)
