"""What users do meanwhile, each through a connection of their own, and what they find at the end."""

import asyncio
import itertools
import re
from contextlib import suppress

from tests.soak.history import HookRun, Op
from tests.soak.rig import now
from tests.support.charms import shell_charm
from tests.support.stacks import deployment, ref, script, server, template

from covey_core.errors import CoveyError, NotFound, Refused, TimedOut, Unavailable

MODELS = "steady", "stacked", "mover"
_JOURNALS = "/var/lib/soak"

# One short write appends the line, so a kill leaves all of it or none.
_EVERY_HOOK = f"""
began=$(date +%s.%N); leads=$(is-leader); ended=$(date +%s.%N)
n=$(config-get n); count=$(state-get count); state-set count=$((${{count:-0}} + 1))
if [ "$JUJU_HOOK_NAME" = config-changed ]; then
    for id in $(relation-ids ring); do relation-set -r $id n=$((n / 64)); done
fi
mkdir -p {_JOURNALS}; cd {_JOURNALS}
echo $began $ended $JUJU_HOOK_NAME ${{JUJU_REMOTE_UNIT:--}} $leads $n ${{count:-0}} >>${{JUJU_UNIT_NAME#*/}}
"""


class Users:
    def __init__(self, rig, history, random):
        self.rig, self.history, self.random = rig, history, random
        self.uuids, self.journals = {}, {}
        self.agents = []
        """The instances that last for the whole campaign. The first is that of a leader."""
        self._numbers = itertools.count(1)
        self._is_over = False

    async def set_up(self):
        options = {"n": {"type": "int", "default": 0}}
        charm = shell_charm(self.rig.folder, "app", {"*": _EVERY_HOOK}, options, peers={"ring": "ring"})

        async def make(name):
            async with self.rig.open("a") as controller:
                model = await controller.add_model(name)
                await model.deploy(charm, units=1 if name == "stacked" else 2)
                await model.wait(120)
                return model.uuid, [one.instance_id for one in (await model.status()).machines.values()]

        for name, (uuid, instances) in zip(MODELS, await asyncio.gather(*map(make, MODELS)), strict=True):
            self.uuids[name], self.journals[name] = uuid, instances
            self.agents += instances
            self.history.ops.append(Op("write", name, 0, 0, now(), "ok"))

    async def work(self):
        """Until `stop`."""
        chores = [
            *((chore, name) for name in MODELS for chore in (self._configure, self._read, self._add_secret)),
            *(
                (chore, "steady")
                for chore in (self._add_user, self._churn_unit, self._churn_machine, self._churn_model)
            ),
            (self._update_stack, "stacked"),
            (self._migrate, "mover"),
        ]
        await asyncio.gather(*(self._repeat(*chore) for chore in chores))

    def stop(self):
        self._is_over = True

    async def _repeat(self, chore, name):
        async with self.rig.open("a") as controller:
            model = controller.model_by_uuid(self.uuids[name])
            while not self._is_over:
                try:
                    await chore(controller, model, name)
                except Unavailable:
                    pass
                except CoveyError as error:
                    self.history.unsettled.append(f"{chore.__name__} was refused at {now():.2f}: {error}")
                await asyncio.sleep(self.random.uniform(0.1, 0.6))

    async def _note(self, kind, key, value, call):
        self.history.ops.append(op := Op(kind, key, value, now()))
        try:
            result = await call
            op.outcome, op.value = "ok", result if kind == "read" else value
        except (Unavailable, TimedOut):
            pass
        except CoveyError as error:
            op.outcome = f"{type(error).__name__}: {error}"
        op.ended = now()
        return op.outcome == "ok"

    async def _rest(self, seconds):
        until = now() + self.random.uniform(0, seconds)
        while not self._is_over and now() < until:
            await asyncio.sleep(0.1)

    async def _configure(self, controller, model, name):
        n = next(self._numbers)
        return await self._note("write", name, n, model.configure("app", {"n": n})) and n

    async def _read(self, controller, model, name):
        async def read():
            return (await model.config("app"))["n"].value

        await self._note("read", name, 0, read())

    async def _add_secret(self, controller, model, name):
        secret = f"s{next(self._numbers)}"
        await self._note("add", f"secrets of {name}", secret, model.secrets.add(secret, {"key": "value"}))

    async def _add_user(self, controller, model, name):
        user = f"u{next(self._numbers)}"
        if await self._note("add", "users", user, controller.users.add(user)) and self.random.random() < 0.5:
            await self._note("remove", "users", user, controller.users.remove(user))
        await self._rest(1)

    async def _churn_model(self, controller, model, name):
        async def destroy():
            with suppress(NotFound):  # the first try may have taken its receipt away with the model
                await (await controller.model(name)).destroy()

        name = f"m{next(self._numbers)}"
        if await self._note("add", "models", name, controller.add_model(name)):
            await self._rest(4)
            await self._note("remove", "models", name, destroy())

    async def _churn_unit(self, controller, model, name):
        (unit,) = await model.add_units("app", to=["1"])
        await self._rest(8)
        await model.remove_units(unit)
        await self._rest(8)

    async def _churn_machine(self, controller, model, name):
        """Its constraint tells it from every other."""
        mark, ids = f"mem={next(self._numbers) * 2 + 1}M", []

        async def add():
            ids.extend(await model.add_machines(constraints=mark))

        if await self._note("add", "machines", mark, add()):
            await self._rest(6)
            await self._note("remove", "machines", mark, model.remove_machines(*ids))
            await self._rest(6)

    async def _update_stack(self, controller, model, name):
        n = next(self._numbers)
        resources = {
            "host": server(),
            "note": script("echo $n >/var/note"),
            "run": deployment("note", "host", input_values={"n": n}),
            f"disk{n % 2}": ("OS::Cinder::Volume", {"size": 1}),
            "plug": (
                "OS::Cinder::VolumeAttachment",
                {"volume_id": ref(f"disk{n % 2}"), "instance_uuid": ref("host")},
            ),
        }
        file = template(self.rig.folder, resources, outputs={"n": n})
        is_done = await self._note("write", "stack", n, model.stacks.deploy(file, "s", destroy_storage=True))
        await self._rest(6)
        return is_done and n

    async def _migrate(self, controller, model, name):
        with suppress(Refused):  # a fault may well abort it
            await model.info()
            here = model.account.name
            async with self.rig.open(here) as source, self.rig.open("ab".replace(here, "")) as target:
                move = await source.moves.migrate(model.uuid, target, timeout=20)
                self.history.moves += move.status in ("moved", "re-tagging")
        await self._rest(8)

    async def settle(self, seconds):
        """Writes once more, and waits for that to reach every unit. Notes whatever does not come right."""
        deadline = now() + seconds

        async def insist(what, check):
            while True:
                try:
                    async with asyncio.timeout(max(deadline - now(), 5)):
                        problem = await check()
                except (CoveyError, TimeoutError) as error:
                    problem = repr(error)
                if not problem or now() > deadline:
                    return problem and self.history.unsettled.append(f"{what}: {problem}")
                await asyncio.sleep(0.3)

        async def settle_model(name):
            async with self.rig.open("a") as controller:
                model, last = controller.model_by_uuid(self.uuids[name]), {}

                async def check():
                    for chore in (self._configure, *[self._update_stack] * (name == "stacked")):
                        last[chore.__name__] = last.get(chore.__name__) or await chore(
                            controller, model, name
                        )
                    await model.wait(min(deadline - now(), 10))
                    if name == "stacked" and (stack := await model.stacks.show("s")).outputs != {
                        "n": last["_update_stack"]
                    }:
                        return f"its stack is {stack.status}: {stack.status_reason}"
                    seen = {
                        unit: runs[-1].config for unit, runs in self._hooks(name) if runs[-1].name != "remove"
                    }
                    units = {f"{name}:{unit}" for unit, _ in (await model.status()).all_units()}
                    return (
                        any(seen.get(unit) != last["_configure"] for unit in units) and f"{seen}, not {last}"
                    )

                await insist(name, check)

        await asyncio.gather(*map(settle_model, MODELS))
        for name in self.rig.controllers:
            await insist(f"the nodes of {name}", lambda name=name: self.rig.until_whole(name, seconds))
        await insist("the end", self._take_stock)
        self.history.hooks = {unit: runs for name in MODELS for unit, runs in self._hooks(name)}
        grace = min(deadline, now() + 30)  # for what a paused process made to be collected
        while sorted(self.history.in_cloud) != sorted(self.history.recorded) and now() < grace:
            await asyncio.sleep(1)
            await insist("the end", self._take_stock)

    async def _take_stock(self):
        sets, recorded = {"models": [], **{f"secrets of {name}": [] for name in MODELS}, "machines": []}, []
        for name in self.rig.controllers:
            async with self.rig.open(name) as controller:
                if name == "a":
                    sets["users"] = [user.user_name for user in await controller.users.all()]
                for move in await controller.moves.all():
                    if move.status not in ("moved", "aborted") or move.awaited_machines:
                        return f"a move at {name} is {move}"
                for info in await controller.models():
                    if info.status.current != "available" or info.life != "alive":
                        return f"{info.name} at {name} is {info.life}, {info.status}"
                    model = controller.model_by_uuid(info.model_uuid)
                    machines = (await model.status()).machines.values()
                    sets["models"].append(
                        f"{name}:{info.short_name}"
                        if info.short_name in ("admin", "default")
                        else info.short_name
                    )
                    sets["machines"] += [
                        mark for one in machines for mark in re.findall(r"mem=\d+M", one.constraints)
                    ]
                    sets[f"secrets of {info.short_name}"] = [
                        one.name for one in (await model.secrets.list()).values()
                    ]
                    recorded += [one.instance_id for one in machines] + await _volumes(model)
        self.history.sets, self.history.recorded = sets, recorded
        cloud = self.rig.home.cloud_folder("local")
        self.history.in_cloud = [
            file.stem for kind in ("machines", "volumes") for file in cloud.glob(f"{kind}/*.json")
        ]
        return None

    def _hooks(self, name):
        for instance in self.journals[name]:
            root = self.rig.home.cloud_folder("local") / "machines" / instance / "root"
            for file in (root / _JOURNALS.lstrip("/")).glob("*"):
                if lines := [line.split() for line in file.read_text().splitlines()]:
                    yield (
                        f"{name}:app/{file.name}",
                        [
                            HookRun(
                                float(began),
                                float(ended),
                                hook,
                                remote.strip("-"),
                                leads == "True",
                                int(n),
                                int(count),
                            )
                            for began, ended, hook, remote, leads, n, count in lines
                        ],
                    )


async def _volumes(model):
    listing = await model.storage.list()
    return [one.provider_id for one in (*listing.filesystems.values(), *listing.volumes.values())]
