"""The built-in types. Each lists all that Heat has, so that what Covey lacks is not taken for a typo."""

from typing import Any

from msgspec.structs import replace

from covey_core.stacks.constraints import Constraint
from covey_core.stacks.schema import Attribute, Kind, Property

TEXT, LIST, MAP = Property(), Property("list"), Property("map")
REQUIRED = Property(required=True)


def choice(choices: str, default: str | None = None, required: bool = False) -> Property:
    return Property("string", required, default, one_of(*choices.split()))


def one_of(*values: Any) -> tuple[Constraint, ...]:
    return (Constraint("allowed_values", values=values),)


def whole(
    least: int, most: int | None = None, default: int | None = None, required: bool = False
) -> Property:
    return Property("integer", required, default, (Constraint("range", least, most),))


def formatted(name: str, required: bool = False, needs: str = "") -> Property:
    return Property("string", required, None, (Constraint("custom_constraint", text=name),), needs=needs)


def fixed(**properties: Property) -> dict[str, Property]:
    """Properties whose change replaces the resource."""
    return {name: replace(rule, replaces=True) for name, rule in properties.items()}


def old_names(**present: str) -> dict[str, Property]:
    return {old: Property(renamed=new) for old, new in present.items()}


def lacking(names: str = "", /, **defaults: Any) -> dict[str, Property]:
    """Properties that Heat has and Covey does not. To set one to Heat's default asks for nothing."""
    return {
        name: Property("any", default=default, supported=False)
        for name, default in (dict.fromkeys(names.split()) | defaults).items()
    }


def attributes(text: str = "", lacking: str = "", **others: Kind) -> dict[str, Attribute]:
    """In Heat, every type has `show`: the cloud's own record of the resource."""
    return {
        **dict.fromkeys(text.split(), Attribute()),
        **{name: Attribute(kind) for name, kind in others.items()},
        **dict.fromkeys([*lacking.split(), "show"], Attribute("any", supported=False)),
    }
