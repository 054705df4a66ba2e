"""What this machine has. A container sees its host's memory in /proc, so its cgroup's limit counts too."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from covey_core.cloud import Hardware

CHECK_SECONDS = 60
"""No event tells of a new size, so an idle agent looks this often. It sends only what has changed."""
_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def hardware() -> Hardware:
    ram = int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    for limit in _LIMITS:
        with suppress(OSError, ValueError):  # there is none, or it is "max"
            ram = min(ram, int(Path(limit).read_text()))
    return Hardware(len(os.sched_getaffinity(0)), ram, shutil.disk_usage("/").total)
