"""A template in another version or dialect."""

import json
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import structs

from covey_core.errors import Invalid, suggest
from covey_core.stacks.constraints import Constraint
from covey_formats import problems
from covey_formats.heat.library import Library
from covey_formats.heat.parameters import CONSTRAINT_KEYS, PARAMETER_KEYS, Parameter
from covey_formats.heat.source import Place
from covey_formats.heat.template import Definition, Output, Template
from covey_formats.heat.translation import Translator, refuse
from covey_formats.heat.versions import (
    AWS,
    CFN,
    NEWEST_HOT,
    OUTPUT_KEYS,
    RELEASES,
    RESOURCE_KEYS,
    SECTIONS,
    VERSION_KEYS,
    VERSIONS,
    Keys,
    lacks,
    spelt,
)
from covey_formats.problems import all_at_once, examine

TARGETS = {"hot": NEWEST_HOT, "cfn": AWS, **{version: version for version in VERSIONS}, **RELEASES}


def convert(library: Library, target: str) -> str:
    """The main template. Those that it nests keep their own versions."""
    if target not in TARGETS:
        raise Invalid(f'unknown version "{target}"{suggest(target, TARGETS)}')
    version, files = TARGETS[target], library.check().files
    document = all_at_once(_Writer(library.main, version).document)()
    if version in CFN:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    else:
        text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
    _check_result(Library(structs.replace(files, files=files.files | {files.main: text})), version)
    return text


@all_at_once
def _check_result(converted: Library, version: str) -> Library:
    """Schemas have versions too."""
    for problem in examine(converted.check)[1]:
        problems.report(
            structs.replace(problem, line=0, message=f"cannot convert to {version}: {problem.message}")
        )
    return converted


class _Writer:
    def __init__(self, template: Template, version: str) -> None:
        self._template = template
        self._version = version
        self._translate = Translator(template, version).translate

    def document(self) -> dict[str, Any]:
        template, places = self._template, self._template.sections
        sections = {
            "description": template.description,
            "parameter_groups": self._translate(places["parameter_groups"].value, places["parameter_groups"]),
            "parameters": {name: self._parameter(one) for name, one in template.parameters.items()},
            "mappings": template.mappings if self._version in CFN else None,
            "conditions": {
                name: self._translate(condition, places["conditions"][name], True)
                for name, condition in template.conditions.items()
            },
            "resources": {name: self._resource(one) for name, one in template.resources.items()},
            "outputs": {name: self._output(one) for name, one in template.outputs.items()},
        }
        document = {
            next(key for key, having in VERSION_KEYS.items() if self._version in having): self._version
        }
        for key, section in _filled(sections).items():
            document |= self._spell({key: section}, SECTIONS, places[key])
        return document

    def _spell(self, fields: dict[str, Any], keys: Keys, place: Place) -> dict[str, Any]:
        for key in fields:
            if lack := lacks(self._version, keys[key]):
                refuse(place, self._version, f'"{key}" {lack}')
        return {spelt(key, self._version): value for key, value in fields.items()}

    def _resource(self, definition: Definition) -> dict[str, Any]:
        blank, fields = Definition("", definition.place), {}
        for key in RESOURCE_KEYS:
            if (value := getattr(definition, key)) != getattr(blank, key):
                value = list(value) if isinstance(value, tuple) else value
                fields[key] = self._translate(value, definition.place, key == "condition")
        return self._spell(fields, RESOURCE_KEYS, definition.place)

    def _output(self, output: Output) -> dict[str, Any]:
        fields = _filled({"description": output.description})
        if output.condition is not True:
            fields["condition"] = self._translate(output.condition, output.place, True)
        fields["value"] = self._translate(output.value, output.place)
        return self._spell(fields, OUTPUT_KEYS, output.place)

    def _parameter(self, parameter: Parameter) -> dict[str, Any]:
        in_cfn, place = self._version in CFN, parameter.place
        fields = _filled(
            {
                "type": spelt(parameter.type, self._version),
                "label": parameter.label,
                "description": parameter.description,
                "no_echo" if in_cfn else "hidden": parameter.hidden,
                "immutable": parameter.immutable,
                "tags": list(parameter.tags),
            }
        )
        if parameter.default is not None:
            fields["default"] = parameter.default
        if in_cfn:
            fields |= self._cfn_constraints(parameter)
        elif parameter.constraints:
            fields["constraints"] = [
                self._spell(
                    {one.kind: _terms(one)} | _filled({"description": one.description}),
                    CONSTRAINT_KEYS,
                    place,
                )
                for one in parameter.constraints
            ]
        return self._spell(fields, PARAMETER_KEYS, place)

    def _cfn_constraints(self, parameter: Parameter) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for constraint in parameter.constraints:
            for key, terms in _cfn_terms(constraint):
                if key not in PARAMETER_KEYS or key in fields:
                    how = "a second" if key in fields else "the"
                    refuse(
                        parameter.place, self._version, f'it cannot hold {how} constraint "{constraint.kind}"'
                    )
                else:
                    fields[key] = terms
        descriptions = dict.fromkeys(one.description for one in parameter.constraints if one.description)
        return fields | _filled({"constraint_description": " ".join(descriptions)})


def _terms(constraint: Constraint) -> Any:
    if constraint.kind in ("range", "length", "modulo"):
        keys = ("step", "offset") if constraint.kind == "modulo" else ("min", "max")
        return {key: value for key in keys if (value := getattr(constraint, key)) is not None}
    return list(constraint.values) if constraint.kind == "allowed_values" else constraint.text


def _cfn_terms(constraint: Constraint) -> Iterator[tuple[str, Any]]:
    if suffix := {"range": "value", "length": "length"}.get(constraint.kind):
        yield from ((f"{end}_{suffix}", bound) for end, bound in _terms(constraint).items())
    else:
        yield constraint.kind, _terms(constraint)


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """Scripts stay readable. The line breaks that only YAML knows must be escaped to survive."""
        style = '"' if any(end in text for end in "\x85\u2028\u2029") else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(dict, _Dumper.represent_dict)
