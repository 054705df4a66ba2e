"""The OASIS TOSCA 2.0 test suite, which is kept outside the repository."""

import json
import os
import re
from pathlib import Path

import pytest
from tests.support.cli import REPOSITORY

from covey_formats.validation import validate

CASES = Path(os.environ.get("COVEY_CASES", REPOSITORY.parent / "shared/cases"), "tosca-2.0")


@pytest.mark.skipif(not CASES.is_dir(), reason=f"the TOSCA suite is not in {CASES}; set COVEY_CASES")
def test_verdicts_differ_only_where_the_manual_says_why():
    verdicts = json.loads((CASES / "verdicts.json").read_text())
    differing = {name for name, said in verdicts.items() if validate(CASES / name).valid != (said == "valid")}
    manual = (REPOSITORY / "docs/tosca.md").read_text().partition("## The OASIS test suite")[2]
    assert differing == {f"{name}.yaml" for name in re.findall(r"`([\w-]+/[\w-]+)`", manual)}
    assert f"{len(verdicts) - len(differing)} of the {len(verdicts)}" in manual
