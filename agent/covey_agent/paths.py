"""Where the agent keeps things. Charms and their libraries rely on the paths under /var/lib/juju."""

from pathlib import Path

from covey_core.cloud import AGENT_CONFIG_PATH

CONFIG = Path(AGENT_CONFIG_PATH)
STATE = CONFIG.parent
KEY = STATE / "agent.key"
SIGNING_REQUEST = STATE / "agent.csr"
STANDBY = STATE / "standby.json"
"""Like the config, for a controller that may be about to take the model over."""
BUILDS = STATE / "builds"
SCRIPTS = STATE / "scripts"
PROGRESS = STATE / "units"
TASKS = STATE / "tasks"

UNITS = Path("/var/lib/juju/agents")
TOOLS = Path("/var/lib/juju/tools")

VOLATILE = Path("/run/covey-agent")
"""Emptied by a reboot."""
BOOT = VOLATILE / "boot"
RELAY = VOLATILE / "relay"
OUTPUT = VOLATILE / "output"
MOUNTS = VOLATILE / "mounts"
VISITS = VOLATILE / "visits.socket"
REBOOT = VOLATILE / "reboot"
"""Exists once a hook has asked for one."""
PROGRAMS = VOLATILE / "bin"
"""On the PATH of users' commands and shells."""
