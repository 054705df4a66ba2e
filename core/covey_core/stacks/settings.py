"""The model's options that stacks go by: what templates' names mean here, and what a charm may create."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from covey_core.charm import Base
from covey_core.constraints import Constraints, parse_constraints
from covey_core.errors import Invalid, Refused, suggest
from covey_core.names import is_number

T = TypeVar("T")

DEFAULT = "default"
DEFAULT_QUOTA = (
    "resources=200 servers=5 volumes=10 volume-gib=100 networks=2 routers=1 ports=20 floating-ips=2"
)
_USUAL_FLAVORS = (
    "m1.tiny: cores=1 mem=512M; m1.small: cores=1 mem=2G; m1.medium: cores=2 mem=4G; "
    "m1.large: cores=4 mem=8G; m1.xlarge: cores=8 mem=16G"
)


def flavors(text: str) -> dict[str, Constraints]:
    return _entries("flavor-map", f"{DEFAULT}: {DEFAULT}; {_USUAL_FLAVORS}; {text}", _constraints)


def images(text: str) -> dict[str, tuple[Base | None, Constraints]]:
    return _entries("image-map", f"{DEFAULT}: {DEFAULT}; {text}", image)


def networks(text: str, only_given: bool = False) -> dict[str, str]:
    return _entries("network-map", text if only_given else f"{DEFAULT}: {DEFAULT}; {text}", str)


def image(text: str) -> tuple[Base | None, Constraints]:
    return (Base.parse(text), {}) if "@" in text and "=" not in text else (None, _constraints(text))


def quota(text: str) -> dict[str, int]:
    found = dict(word.partition("=")[::2] for word in DEFAULT_QUOTA.split())
    for key, _, value in (word.partition("=") for word in text.split()):
        if key not in found or not is_number(value):
            raise Invalid(
                f'application-stack-quota cannot have "{key}={value}"; write it like {DEFAULT_QUOTA}'
            )
        found[key] = value
    return {key: int(value) for key, value in found.items()}


def look_up(what: str, name: str, entries: Mapping[str, T]) -> T:
    for key in (name, "*"):
        if key in entries:
            return entries[key]
    raise Refused(
        f'this model has no {what} "{name}"{suggest(name, entries)}\n'
        f"To give it one: covey model-config '{what}-map={name}: {DEFAULT}'"
    )


SETTINGS: dict[str, Callable[[str], object]] = {
    "flavor-map": flavors,
    "image-map": images,
    "network-map": networks,
    "application-stack-quota": quota,
}


def _entries(option: str, text: str, parse: Callable[[str], T]) -> dict[str, T]:
    found = {}
    for entry in filter(str.strip, text.replace("\n", ";").split(";")):
        name, colon, value = map(str.strip, entry.partition(": "))
        try:
            if not colon:
                raise Invalid("write NAME: VALUE, with ; between entries")
            found[name] = parse(value)
        except Invalid as error:
            raise Invalid(f'{option} cannot have "{entry.strip()}": {error}') from None
    return found


def _constraints(text: str) -> Constraints:
    return {} if text == DEFAULT else parse_constraints(text)
