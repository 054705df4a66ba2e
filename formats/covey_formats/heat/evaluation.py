"""Working out the values in one stack."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

from covey_core.errors import Invalid, suggest
from covey_core.limits import MIB
from covey_core.stacks.types import describe
from covey_formats.heat.bounded import QUERY_SECONDS, query
from covey_formats.heat.environment import beside
from covey_formats.heat.expressions import ITEM, Call, put_item
from covey_formats.heat.functions import FACADE, FUNCTIONS, IFS, LOGIC
from covey_formats.heat.operations import as_text, check_size, size_of
from covey_formats.heat.parameters import ZONES
from covey_formats.heat.paths import select_in_parameter
from covey_formats.heat.template import Template

WORK_BYTES = 32 * MIB
"""What the calls in one value may give, in all."""
_BYTES_A_CALL = 128
_DROPPED = object()
"""What an `if` with two arguments gives when it is false."""


class Resources(Protocol):
    """The stack's resources. Whatever these raise passes through the evaluator untouched.

    A name that a function worked out, such as one of a group's `member_resources`, is passed on as it is,
    and so may be none of the template's.
    """

    def reference(self, name: str) -> Any: ...

    def attribute(self, name: str, attribute: str | None, path: Sequence[str | int]) -> Any:
        """With no attribute, all of them. Heat's `resource.NAME[.ATTRIBUTE]` arrives as one attribute."""

    def facade(self, field: str) -> Any:
        """The metadata, deletion_policy or update_policy of the resource that this stack stands for."""


class Evaluator:
    """`hidden` names parameters to treat as hidden besides those declared so."""

    def __init__(
        self,
        template: Template,
        parameters: dict[str, Any],
        resources: Resources,
        hidden: Collection[str] = (),
    ) -> None:
        self.template = template
        self.parameters = parameters
        self.resources = resources
        self.touched_hidden = False
        """Whether the last value came from a hidden one. `Resources` may set it too."""
        self._hidden = {*hidden, *(name for name, one in template.parameters.items() if one.hidden)}
        self._conditions: dict[str, bool] = {}
        self._items: list[Any] = []
        self._work = self._depth = 0
        self._query_seconds = QUERY_SECONDS

    def active(self, resource_name: str) -> bool:
        condition = self.template.resources[resource_name].condition
        return condition is True or bool(self._top(self._holds, condition))

    def properties(self, name: str) -> dict[str, Any]:
        definition = self.template.resources[name]
        values = self.value(definition.properties)
        if not isinstance(values, dict | None):
            raise Invalid(definition.place.problem(f"its properties must be a map, not {describe(values)}"))
        return values or {}

    def output_names(self) -> list[str]:
        return list(self.template.outputs)

    def output(self, name: str) -> Any:
        """None if its condition is false."""
        output = self.template.outputs[name]
        return self.value(output.value) if self._top(self._holds, output.condition) else None

    def value(self, expression: Any) -> Any:
        value = self._top(self._value, expression)
        return None if value is _DROPPED else value

    def _top(self, evaluate: Callable[[Any], Any], expression: Any) -> Any:
        """`Resources` may call back in, which must not wipe what the outer call has learnt."""
        outer = self.touched_hidden and self._depth > 0, self._work, self._query_seconds
        self.touched_hidden, self._work, self._query_seconds = False, 0, QUERY_SECONDS
        self._depth += 1
        try:
            return evaluate(expression)
        except RecursionError:
            raise Invalid(f"{self.template.name}: values or conditions nest too deeply") from None
        finally:
            self._depth -= 1
            self.touched_hidden |= outer[0]
            self._work, self._query_seconds = outer[1:]

    def _value(self, expression: Any) -> Any:
        if isinstance(expression, Call):
            value = self._call(expression)
            return value if value is _DROPPED else self._counted(expression, value)
        if isinstance(expression, dict):
            return {
                key if isinstance(key, str) else as_text(self._value(key)): value
                for key, inner in expression.items()
                if (value := self._value(inner)) is not _DROPPED
            }
        if isinstance(expression, list):
            return [value for inner in expression if (value := self._value(inner)) is not _DROPPED]
        return expression

    def _counted(self, call: Call, value: Any) -> Any:
        size = size_of(value)
        self._work += size + _BYTES_A_CALL
        self._attempt(call, check_size, size)
        if self._work > WORK_BYTES:
            raise self._error(call, f"working out this value takes more than {WORK_BYTES // MIB} MiB")
        return value

    def _call(self, call: Call) -> Any:
        name, arguments = call.name, call.arguments
        if name == ITEM:
            item = self._items[-1]
            self._attempt(call, check_size, arguments.count(ITEM) * size_of(item))
            return put_item(arguments, item)
        if name in IFS:
            chosen = 1 if self._holds(arguments[0]) else 2
            return self._value(arguments[chosen]) if chosen < len(arguments) else _DROPPED
        if name == "map":
            return self._map(call)
        function, given = FUNCTIONS[name], self._value(arguments)
        if not function.shape(given):
            found = f"[{', '.join(map(describe, given[:5]))}]" if isinstance(given, list) else describe(given)
            raise self._error(call, f"it takes {function.usage}, but got {found}")
        if function.apply:
            return self._attempt(call, function.apply, given)
        if name in LOGIC:
            truths = [self._holds(one) for one in (given if isinstance(given, list) else [given])]
            return {"not": not truths[0], "and": all(truths), "or": any(truths)}[name.split("::")[-1].lower()]
        return self._look_up(call, given)

    def _look_up(self, call: Call, given: Any) -> Any:
        match call.name:
            case "get_attr" | "Fn::GetAtt" if len(given) == 1:
                return self.resources.attribute(self._present(call, given[0]), None, ())
            case "get_attr" | "Fn::GetAtt":
                attribute, path = self.template.attribute_path(given[0], given[1])
                return self.resources.attribute(self._present(call, given[0]), attribute, [*path, *given[2:]])
            case "Ref" if given not in self.template.resources:
                return self._parameter(call, given)
            case "get_resource" | "Ref":
                return self.resources.reference(self._present(call, given))
            case "get_param":
                return self._parameter(call, *([given] if isinstance(given, str) else given))
            case "get_file":
                return self.template.library.text(beside(self.template.name, given))
            case "resource_facade" | "Fn::ResourceFacade":
                return self.resources.facade(next(key for key, cfn in FACADE.items() if given in (key, cfn)))
            case "Fn::GetAZs":
                return self.parameters[ZONES]
            case "Fn::FindInMap":
                return self._attempt(call, self._find, given)
        return self._attempt(call, self._query, given)

    def _map(self, call: Call) -> list[Any]:
        expression, items = call.arguments[0], self._value(call.arguments[1])
        if not FUNCTIONS["map"].shape([None, items]):
            raise self._error(call, f"it takes a list, not {describe(items)}")
        results = []
        for item in items or ():
            self._items.append(item)
            try:
                if (value := self._value(expression)) is not _DROPPED:
                    results.append(self._counted(call, value))
            finally:
                self._items.pop()
        return results

    def _query(self, given: dict[str, Any]) -> Any:
        value, self._query_seconds = query(given["expression"], given.get("data", {}), self._query_seconds)
        return value

    def _find(self, keys: list[Any]) -> Any:
        value = self.template.mappings
        for key in map(str, keys):
            if not isinstance(value, dict) or key not in value:
                raise Invalid(f'there is no "{key}"{suggest(key, value if isinstance(value, dict) else ())}')
            value = value[key]
        return self._value(value)

    def _parameter(self, call: Call, name: str, *path: Any) -> Any:
        if name not in self.parameters:
            raise self._error(
                call, f'there is no parameter "{name}"{suggest(name, self.template.parameters)}'
            )
        self.touched_hidden |= name in self._hidden
        return select_in_parameter(self.parameters[name], path)

    def _present(self, call: Call, resource: str) -> str:
        definition = self.template.resources.get(resource)
        if definition and not self._holds(definition.condition):
            raise self._error(call, f'resource "{resource}" does not exist, because its condition is false')
        return resource

    def _holds(self, condition: Any) -> bool:
        """A choice that a hidden value made does not hide what was chosen."""
        if isinstance(condition, bool):
            return condition
        if isinstance(condition, str):
            if condition not in self._conditions:
                if condition not in self.template.conditions:
                    raise Invalid(f"{self.template.name}: a condition gave text that names no condition")
                self._conditions[condition] = self._holds(self.template.conditions[condition])
            return self._conditions[condition]
        touched, value = self.touched_hidden, self._value(condition)
        self.touched_hidden = touched
        if isinstance(value, bool) or (isinstance(value, str) and value in self.template.conditions):
            return self._holds(value)
        raise self._error(condition, f"a condition must be true or false, not {describe(value)}")

    def _attempt(self, call: Call, function: Callable[[Any], Any], given: Any) -> Any:
        try:
            return function(given)
        except Invalid as error:
            raise self._error(call, str(error)) from None

    def _error(self, call: Call, problem: str) -> Invalid:
        if self.touched_hidden and ('"' in problem or call.name == "yaql"):  # only those repeat a value
            problem = "it failed; the cause is not shown, because it may hold a hidden value"
        return Invalid(call.place.problem(f"{call.name}: {problem}"))
