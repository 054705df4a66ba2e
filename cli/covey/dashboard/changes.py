"""The changes that the page may plan and make."""

from msgspec import Struct

from covey.client import Model
from covey_core.names import check_name
from covey_core.options import Value


class _Change(Struct, tag_field="change", tag=str.lower, forbid_unknown_fields=True):
    pass


class Deploy(_Change):
    charm: str
    name: str = ""
    units: int | None = None

    async def make(self, model: Model) -> None:
        """By name alone, so that the page reads none of the user's files."""
        await model.deploy(f"ch:{check_name('charm', self.charm)}", self.name, units=self.units)


class Integrate(_Change):
    first: str
    second: str

    async def make(self, model: Model) -> None:
        await model.integrate(self.first, self.second)


class Configure(_Change):
    application: str
    values: dict[str, Value]

    async def make(self, model: Model) -> None:
        await model.configure(self.application, self.values)


class Add(_Change):
    application: str
    count: int

    async def make(self, model: Model) -> None:
        await model.add_units(self.application, self.count)


class Remove(_Change):
    """By name, so that what goes is what the plan showed."""

    units: list[str]

    async def make(self, model: Model) -> None:
        await model.remove_units(*self.units)


class Resolve(_Change):
    unit: str

    async def make(self, model: Model) -> None:
        await model.resolve(self.unit)


Change = Deploy | Integrate | Configure | Add | Remove | Resolve
