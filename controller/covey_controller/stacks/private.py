"""The stack that a charm ships, of which each of its applications gets its own."""

import hashlib
from typing import Any

import msgspec
from msgspec.structs import replace

from covey_controller.stacks.changes import Stacks, load
from covey_controller.stacks.offering import offering
from covey_controller.stacks.walk import library_of
from covey_core.errors import CoveyError, Denied, NotFound
from covey_core.hook_commit import StackEdit
from covey_core.lookups import charm_of
from covey_core.records import Application, Model, Stack, Unit
from covey_core.reports.stacks import is_orphaned
from covey_core.stacks.files import StackFiles
from covey_core.stacks.settings import SETTINGS
from covey_core.stacks.specs import Goal, Results
from covey_core.state import Records, Transaction
from covey_core.view import leader_term


def is_due(records: Records, name: str) -> bool:
    """Whether the stack of this name has yet to follow its application."""
    stack, application = records.get(Stack, name), records.get(Application, name)
    if stack and is_orphaned(records, stack):
        return stack.action != "DELETE"
    if not application or application.dying or not charm_of(records, name).meta.stack:
        return False
    return not stack or (
        stack.private and stack.charm not in (application.charm, _refusal_mark(records, application))
    )


def follow(stacks: Stacks, name: str) -> None:
    """Gives the stack its charm's template, once it has all its parameters.

    A refusal shows as its failure.
    """
    tx = stacks.tx
    stack = tx.get(Stack, name) or stacks.new(name, private=True)
    if is_orphaned(tx, stack):
        return stacks.begin(replace(stack, action="DELETE"), Goal(), "destroy" if stack.discards else "")
    application, files = tx.need(Application, name), charm_of(tx, name).meta.stack
    assert files
    tx.put(stack := replace(stack, charm=application.charm))
    old, shipped = (load(tx, stacks.vault, name, what, StackFiles) for what in ("asked", "shipped"))
    stacks.store(name, "shipped", files)
    if old and shipped and old.files != shipped.files and old.files != files.files:
        return None  # the charm has set a template of its own, so it is for the charm to set the next
    declared = library_of(files).main.parameters
    files = replace(
        files, parameters={k: v for k, v in (old.parameters if old else {}).items() if k in declared}
    )
    if files == old and not stack.failure:
        return None
    trial = Transaction(tx, tx.now, tx.new_id)
    try:
        _ask(Stacks(trial, stacks.vault), stack, files)
    except CoveyError as error:
        trial.undo()
        stacks.store(name, "shipped", shipped or files)
        return tx.put(
            replace(stack, charm=_refusal_mark(tx, application), failure=str(error), updated=tx.now)
        )
    trial.undo()
    return _ask(stacks, stack, files)


def follow_all(stacks: Stacks) -> None:
    for name in {one.id for kind in (Application, Stack) for one in stacks.tx.all(kind)}:
        if is_due(stacks.tx, name):
            follow(stacks, name)


def edit(stacks: Stacks, unit: Unit, term: int, edit: StackEdit) -> None:
    if not term or term != leader_term(stacks.tx, unit):
        raise Denied("cannot change the application's stack: not the leader")
    stack, files = _own(stacks, unit)
    if edit.template is not None:
        files = replace(files, files=files.files | {files.main: edit.template})
    declared, merged = library_of(files).main.parameters, files.parameters | edit.parameters
    kept = {
        key: value
        for key, value in merged.items()
        if value != "" and (key in declared or key in edit.parameters)
    }
    if (new := replace(files, parameters=kept)) != load(
        stacks.tx, stacks.vault, stack.id, "asked", StackFiles
    ) or stack.failure:
        _ask(stacks, stack, new, edit.destroy_storage)


def describe(stacks: Stacks, unit: Unit) -> dict[str, Any]:
    if not leader_term(stacks.tx, unit):
        raise Denied("cannot read the application's stack: not the leader")
    stack, files = _own(stacks, unit)
    results = load(stacks.tx, stacks.vault, stack.id, "results", Results)
    level, declared = results.levels.get("") if results else None, library_of(files).main.parameters
    return {
        "status": stack.status,
        "template": files.files[files.main],
        "parameters": {key: one.default for key, one in declared.items()} | files.parameters,
        "outputs": level.outputs if level else {},
    }


def _own(stacks: Stacks, unit: Unit) -> tuple[Stack, StackFiles]:
    """A unit names no stack, so it cannot name another's."""
    tx, name = stacks.tx, unit.application
    if is_due(tx, name):
        follow(stacks, name)
    stack, shipped = tx.get(Stack, name), charm_of(tx, name).meta.stack
    if not stack or not stack.private or not shipped:
        raise NotFound("the application has no stack, since its charm ships no stack.yaml")
    return stack, load(tx, stacks.vault, name, "asked", StackFiles) or shipped


def _ask(stacks: Stacks, stack: Stack, files: StackFiles, destroy_storage: bool = False) -> None:
    """What was asked is kept apart from the goal, which a rollback replaces."""
    library_of(files).check(offering(stacks.tx.only(Model)))
    stacks.store(stack.id, "asked", files)
    declared = library_of(files).main.parameters
    if missing := [
        key for key, one in declared.items() if one.default is None and key not in files.parameters
    ]:
        stacks.tx.put(replace(stack, failure="", waiting=f"its charm has yet to set {', '.join(missing)}"))
    else:
        stacks.begin(stack, Goal(files), "destroy" if destroy_storage else "")


def _refusal_mark(records: Records, application: Application) -> str:
    """A template that was refused is tried again when the model's options for stacks change."""
    options = [records.only(Model).config.get(name) for name in SETTINGS]
    return f"{application.charm} {hashlib.sha256(msgspec.json.encode(options)).hexdigest():.12}"
