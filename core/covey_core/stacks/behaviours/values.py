"""Resources that are only data."""

import secrets
import string
from typing import Any

from covey_core.errors import Invalid
from covey_core.stacks.parts import Behaviour, Part, behaviour

_CLASSES = {
    "lettersdigits": string.ascii_letters + string.digits,
    "letters": string.ascii_letters,
    "lowercase": string.ascii_lowercase,
    "uppercase": string.ascii_uppercase,
    "digits": string.digits,
    "hexdigits": string.digits + "ABCDEF",
    "octdigits": string.octdigits,
}


@behaviour("OS::Heat::Value")
class Value(Behaviour):
    pass


@behaviour("OS::Heat::None")
class Nothing(Behaviour):
    def attribute(self, part: Part, name: str) -> None:
        return None


@behaviour("OS::Heat::ScalingPolicy")
class ScalingPolicy(Behaviour):
    def step(self, part: Part) -> None:
        part.run.claim(
            part, part.properties["auto_scaling_group_id"], "group", ["OS::Heat::AutoScalingGroup"]
        )

    def attribute(self, part: Part, name: str) -> str:
        """There is no URL to call, so each is the command that fires it."""
        return f"covey signal-stack {part.record.stack} {part.path}"


@behaviour("OS::Heat::RandomString")
class RandomString(Behaviour):
    replaced_by = ("length", "sequence", "character_classes", "character_sequences", "salt")
    is_secret = True

    def step(self, part: Part) -> None:
        if "value" in part.data:
            return
        given, chance = part.properties, secrets.SystemRandom()
        pools = [(_CLASSES[one["class"]], one["min"]) for one in given.get("character_classes") or ()]
        pools += [(one["sequence"], one["min"]) for one in given.get("character_sequences") or ()]
        pools = pools or [(_CLASSES[given.get("sequence") or "lettersdigits"], 0)]
        if not all(pool for pool, _ in pools) or sum(least for _, least in pools) > given["length"]:
            raise Invalid("no string of that length has that many characters of each class and sequence")
        letters = [chance.choice(pool) for pool, least in pools for _ in range(least)]
        anything = sorted({letter for pool, _ in pools for letter in pool})
        letters += [chance.choice(anything) for _ in range(given["length"] - len(letters))]
        chance.shuffle(letters)
        part.data["value"] = "".join(letters)

    def reference(self, part: Part) -> Any:
        return part.data["value"]

    def attribute(self, part: Part, name: str) -> Any:
        return part.data["value"]


@behaviour("OS::Nova::KeyPair")
class KeyPair(Behaviour):
    replaced_by = ("name", "public_key", "save_private_key", "type")
    is_secret = True

    def step(self, part: Part) -> None:
        given = part.properties
        if not part.data:
            private, public = ("", given["public_key"].strip()) if given.get("public_key") else _new_key()
            part.data |= {"public_key": public, "value": private if given.get("save_private_key") else ""}

    def reference(self, part: Part) -> Any:
        return part.properties["name"]

    def attribute(self, part: Part, name: str) -> Any:
        return part.data["value" if name == "private_key" else "public_key"]


def _new_key() -> tuple[str, str]:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import (
        Encoding,
        NoEncryption,
        PrivateFormat,
        PublicFormat,
    )

    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return private.decode(), key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
