"""How the time of a relation between models grows with its units."""

import tempfile
from pathlib import Path

from benchmarks.harness import fresh_model, median_of, report, shell, timed
from covey.client import Model

_ENDS = {"giver": "provides", "taker": "requires"}


async def offers() -> None:
    """The units share a machine and have no hooks, so that the figures are Covey's own work."""
    for count in (10, 100):
        async with fresh_model() as offering, fresh_model() as consuming:
            with tempfile.TemporaryDirectory() as folder:
                for model, (name, role) in zip((offering, consuming), _ENDS.items(), strict=True):
                    (charm := Path(folder, name)).mkdir()
                    (charm / "metadata.yaml").write_text(f"name: {name}\n{role}: {{db: sql}}")
                    await model.deploy(charm)
            await consuming.add_units("taker", count - 1, to=["0"] * (count - 1))
            await offering.offers.add("giver", ["db"])
            await consuming.offers.consume(f"{offering.uuid}.giver")
            await offering.wait()
            await consuming.wait()

            async def relate(consuming: Model = consuming) -> None:
                await consuming.integrate("taker", "giver")
                await consuming.wait()

            async def change(consuming: Model = consuming) -> None:
                await shell(consuming, "taker/0", "relation-set -r $(relation-ids db) time=$(date +%N)")
                await consuming.wait()

            report(
                f"relating {count:,} units to an offer, until both sides settle", await timed(relate()), "s"
            )
            report(
                "  one unit's change, until the far side has acted", await median_of(11, change) * 1000, "ms"
            )
