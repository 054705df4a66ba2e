"""The least engine that can give a template's outputs: values, groups and nested templates."""

import json

from covey_core.stacks.files import StackFiles
from covey_core.stacks.types import check_properties
from covey_formats.heat import Evaluator, Library, PseudoParameters, Template, select_path


def library(text, parameters=None, environments=(), **others):
    files = {"main.yaml": text} | {name.replace("_", "."): body for name, body in others.items()}
    return Library(StackFiles("main.yaml", files, environments, parameters or {}))


def outputs(library):
    return Stack(library.check().main, {}).outputs()


class Stack:
    def __init__(self, template, given, metadata=None):
        self.template, self.metadata = template, metadata
        self.evaluator = Evaluator(template, template.bind(given, PseudoParameters("shop", "id-1")), self)

    def outputs(self):
        return {name: self.evaluator.output(name) for name in self.evaluator.output_names()}

    def reference(self, name):
        made = self._make(name)
        return made.evaluator.output("OS::stack_id") if isinstance(made, Stack) else name

    def attribute(self, name, attribute, path):
        if "/" in name:
            name, member = name.split("/")
            attribute = f"resource.{member}.{attribute}"
        if attribute == "member_resources":
            return [f"{name}/{member}" for member in self._make(name).members]
        return _attribute(self._make(name), attribute, path)

    def facade(self, field):
        return {"metadata": self.metadata}[field]

    def _make(self, name):
        definition = self.template.resources[name]
        metadata = self.evaluator.value(definition.metadata)
        return self.make(name, definition.type, self.evaluator.properties(name), metadata)

    def make(self, name, type_name, properties, metadata=None):
        kind = self.template.library.resolve(type_name, self.template, name)
        if isinstance(kind, Template):
            return Stack(kind, properties, metadata)
        properties = check_properties(kind, properties)
        if kind.member:
            return Group(self, name, properties)
        return {"value": properties["value"]} if kind.name == "OS::Heat::Value" else {}


class Group:
    def __init__(self, stack, name, properties):
        self.removed = [one for policy in properties["removal_policies"] for one in policy["resource_list"]]
        count, member = properties["count"], properties["resource_def"]
        indexes = [index for index in map(str, range(count + len(self.removed))) if index not in self.removed]
        text = json.dumps(member["properties"] or {})
        self.members = {
            index: stack.make(name, member["type"], json.loads(text.replace(properties["index_var"], index)))
            for index in indexes[:count]
        }


def _attribute(made, attribute, path):
    if isinstance(made, dict):
        return made if attribute is None else select_path(made.get(attribute), path)
    if attribute.startswith("resource."):
        _, name, rest = attribute.split(".", 2)
        return _attribute(made.members[name] if isinstance(made, Group) else made._make(name), rest, path)
    if isinstance(made, Stack):
        return select_path(made.evaluator.output(attribute), path)
    if attribute == "removed_rsrc_list":
        return made.removed
    if attribute == "attributes":
        return {index: _attribute(member, path[0], path[1:]) for index, member in made.members.items()}
    return [_attribute(member, attribute, path) for member in made.members.values()]
