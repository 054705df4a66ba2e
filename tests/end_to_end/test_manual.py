"""The manual, held to the product."""

import os
import re
import subprocess
from pathlib import Path

from docs.reference import PAGE, reference
from tests.support.cli import REPOSITORY


def test_the_tutorials_commands_run_and_leave_nothing(covey):
    script = "".join(re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL))
    env = covey.env | {"PATH": f"{Path(covey.program[0]).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=REPOSITORY, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (
        "integrate me with db" in done.stdout and "welcome from web/1: a covey of partridges" in done.stdout
    )
    assert not list(covey.home.glob("controllers/*"))


def test_the_reference_is_current():
    assert PAGE.read_text() == reference(), "run `make reference`"


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings}

    broken = []
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            broken += [f"{page.name}: {file}#{anchor}"] * (
                not target.exists() or bool(anchor and anchor not in anchors(target))
            )
    assert not broken
