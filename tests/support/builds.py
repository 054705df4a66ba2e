"""Other builds of Covey."""

import shutil

from tests.support.cli import Cli

from covey_system.builds import CONTROLLER_PACKAGES, folder_of


def another_build(covey, folder, *edits):
    """The CLI of a copy of this build. Each edit is a file, and a line to add to it."""
    for package in (*CONTROLLER_PACKAGES, "covey"):
        shutil.copytree(folder_of(package), folder / package)
    for name, line in (("covey_core/__init__.py", 'VERSION = "9.9.9"'), *edits):
        with (folder / name).open("a") as file:
            print(line, file=file)
    return Cli(covey.home, **covey.env | {"PYTHONPATH": str(folder)})
