"""Templates whose right answers came from Heat itself. They are kept outside the repository."""

import json
import os
import re
from pathlib import Path

import pytest
from msgspec import structs
from tests.formats.stand_in_stack import outputs
from tests.support.cli import REPOSITORY

from covey_core.errors import Invalid
from covey_formats.heat import Library, gather
from covey_formats.heat.conversion import convert
from covey_formats.heat.versions import VERSIONS

CASES = Path(os.environ.get("COVEY_CASES", REPOSITORY.parent / "shared/cases"), "heat")
GOOD = sorted(path.name.removesuffix(".expected.json") for path in CASES.glob("*.expected.json"))
CAUSES = {
    "bad01_unknown_property": r':3: resources.port.properties.tpye: unknown property; did you mean "type"',
    "bad02_cycle": 'cycle: "hen" needs "egg" needs "hen"',
    "bad03_unknown_resource": ':3: .*there is no resource "server"',
    "bad04_constraint": "replicas.default: the default 12 must be in the range 1 to 9",
    "bad05_section_too_new": '"conditions" needs template version 2016-10-14 or later, not 2015-10-15',
}

pytestmark = pytest.mark.skipif(not GOOD, reason=f"Heat's cases are not in {CASES}; set COVEY_CASES")


@pytest.mark.parametrize("name", GOOD)
def test_outputs_are_heats_before_and_after_each_conversion(name):
    files = gather(CASES / f"{name}.yaml")
    expected = json.loads((CASES / f"{name}.expected.json").read_text())
    assert outputs(Library(files)) == expected
    reached = set()
    for version in VERSIONS:
        try:
            text = convert(Library(files), version)
        except Invalid as error:
            assert re.search(rf"\.yaml:\d+: .*cannot convert to {version}: .*\"", str(error))
            continue
        converted = Library(structs.replace(files, files=files.files | {files.main: text}))
        assert (converted.main.version, outputs(converted)) == (version, expected)
        reached.add(version)
    assert {"2021-04-16", "covey-2027-01-01"} <= reached


@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("bad*.yaml")))
def test_what_heat_refuses_is_refused_for_the_same_cause(name):
    with pytest.raises(Invalid, match=CAUSES[name]):
        Library(gather(CASES / f"{name}.yaml")).check()
