"""How far a unit has come: the state that its agent keeps on disk between hooks."""

from msgspec import Struct
from msgspec.structs import replace

from covey_core.charm import CharmMeta
from covey_core.records import Failure

NEVER = -1


class Hook(Struct, frozen=True, omit_defaults=True):
    kind: str
    relation: str = ""
    endpoint: str = ""
    remote_application: str = ""
    remote_unit: str = ""
    departing_unit: str = ""
    storage: str = ""
    secret: str = ""
    version: int = 0
    """The bag version, term, settings version, generation or secret revision that the hook tells of."""
    mark: str = ""
    """The config digest or boot that the hook tells of."""

    @property
    def name(self) -> str:
        if self.storage:
            return f"{self.storage.partition('/')[0]}-{self.kind}"
        return f"{self.endpoint}-relation-{self.kind}" if self.relation else self.kind


def hook_names(meta: CharmMeta) -> list[str]:
    return [
        *("install", "config-changed", "start", "upgrade-charm", "update-status", "stop", "remove"),
        *("leader-elected", "leader-settings-changed"),
        *(["stack-changed"] if meta.stack else []),
        *(f"secret-{kind}" for kind in ("changed", "expired", "remove", "rotate")),
        *(f"{name}-storage-{kind}" for name in meta.storage for kind in ("attached", "detaching")),
        *(
            f"{name}-relation-{kind}"
            for name in meta.endpoints
            for kind in ("created", "joined", "changed", "departed", "broken")
        ),
    ]


class RelationProgress(Struct, frozen=True, omit_defaults=True):
    endpoint: str
    remote_application: str
    members: dict[str, int] = {}
    """The version last told of for each unit that has joined; NEVER while `changed` is owed."""
    application_version: int = 0


class Setback(Struct, frozen=True):
    hook: Hook
    failure: Failure
    attempts: int


class Progress(Struct, frozen=True, omit_defaults=True):
    installed: bool = False
    generation: int = 0
    storage: tuple[str, ...] = ()
    boot: str = ""
    """The boot in which `start` last ran; empty until it has."""
    stopped: bool = False
    removed: bool = False
    leader_term: int = 0
    leader_settings: int = NEVER
    config: str = ""
    stack: int = 0
    relations: dict[str, RelationProgress] = {}
    setback: Setback | None = None


def advance(progress: Progress, hook: Hook) -> Progress:
    """The progress once the hook has succeeded."""
    progress = replace(progress, setback=None)
    if hook.relation:
        return replace(progress, relations=_advance_relation(progress.relations, hook))
    match hook.kind:
        case "install":
            return replace(progress, installed=True, generation=hook.version)
        case "upgrade-charm":
            return replace(progress, generation=hook.version, config="")
        case "storage-attached":
            return replace(progress, storage=(*progress.storage, hook.storage))
        case "storage-detaching":
            return replace(progress, storage=tuple(id for id in progress.storage if id != hook.storage))
        case "leader-elected":
            return replace(progress, leader_term=hook.version, leader_settings=NEVER)
        case "leader-settings-changed":
            return replace(progress, leader_settings=hook.version)
        case "config-changed":
            return replace(progress, config=hook.mark)
        case "stack-changed":
            return replace(progress, stack=hook.version)
        case "start":
            return replace(progress, boot=hook.mark)
        case "stop":
            return replace(progress, stopped=True)
        case "remove":
            return replace(progress, removed=True)
    return progress


def _advance_relation(relations: dict[str, RelationProgress], hook: Hook) -> dict[str, RelationProgress]:
    if hook.kind == "broken":
        return {id: known for id, known in relations.items() if id != hook.relation}
    known = relations.get(hook.relation) or RelationProgress(hook.endpoint, hook.remote_application)
    if hook.kind == "departed":
        known = replace(known, members={u: v for u, v in known.members.items() if u != hook.remote_unit})
    elif hook.remote_unit:
        version = NEVER if hook.kind == "joined" else hook.version
        known = replace(known, members={**known.members, hook.remote_unit: version})
    elif hook.kind == "changed":
        known = replace(known, application_version=hook.version)
    return {**relations, hook.relation: known}
