"""A model that uses every kind of record goes from A to B to A."""

from tests.support.moves import bootstrap_pair, open_pair
from tests.support.round_trip import there_and_back


async def test_on_the_local_cloud(covey, tmp_path):
    bootstrap_pair(covey)
    async with open_pair(covey) as (a, b):
        await there_and_back(a, b, tmp_path)


async def test_on_lxd(covey, lxd, tmp_path, monkeypatch):
    for name, value in lxd.env.items():
        monkeypatch.setenv(name, value)
    covey.env |= lxd.env
    bootstrap_pair(covey)
    async with open_pair(covey) as (a, b):
        await there_and_back(a, b, tmp_path, "lxd")
