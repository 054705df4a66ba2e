"""Choosing the image for a machine."""

from collections.abc import Mapping, Sequence
from typing import Any

from covey_core.charm import Base
from covey_core.errors import NotFound
from covey_providers.contract import DEFAULT_BASE, IMAGE_SERVER_KEY

_UBUNTU_SERVER = "https://cloud-images.ubuntu.com/releases"
_DEBIAN = {"bullseye": "11", "bookworm": "12", "trixie": "13"}


def base_of(properties: Mapping[str, str], prefix: str = "") -> Base:
    """An instance's config has its image's properties, with the prefix `image.`."""
    name, release = (properties.get(prefix + key, "unknown").lower() for key in ("os", "release"))
    return Base(name, properties.get(f"{prefix}version") or _DEBIAN.get(release, release))


def choose_source(
    images: Sequence[Any], base: Base | None, named: str, config: Mapping[str, str]
) -> dict[str, str]:
    """`images` are those that the server has for this kind of instance.

    `named` is an alias or a fingerprint.
    """

    def local(image: Any) -> dict[str, str]:
        return {"type": "image", "fingerprint": image["fingerprint"]}

    newest_first = sorted(images, key=lambda image: image["created_at"], reverse=True)
    fitting = [
        image for image in newest_first if base_of(image["properties"] or {}) == (base or DEFAULT_BASE)
    ]
    if not named and fitting:
        return local(fitting[0])
    if named := named or config.get("default-image", ""):
        for image in newest_first:
            if image["fingerprint"].startswith(named) or any(
                alias["name"] == named for alias in image["aliases"] or ()
            ):
                return local(image)
        raise NotFound(f'LXD has no image "{named}"; `lxc image list` shows those that it has')
    if not base and newest_first:
        return local(newest_first[0])
    base = base or DEFAULT_BASE
    server = config.get(IMAGE_SERVER_KEY, _UBUNTU_SERVER if base.name == "ubuntu" else "")
    if not server:
        raise NotFound(f"LXD has no image for {base}; import one, or set the cloud's {IMAGE_SERVER_KEY}")
    alias = base.channel if server == _UBUNTU_SERVER else f"{base.name}/{base.channel}"
    return {"type": "image", "mode": "pull", "protocol": "simplestreams", "server": server, "alias": alias}
