"""The script that puts the agent on a machine. It needs bash, coreutils, tar and systemd."""

import os
from shlex import quote

import msgspec

from covey_core.cloud import AGENT_CONFIG_PATH, REBOOT_EXIT_CODE, AgentConfig
from covey_providers.libraries import SYSTEM_PATH
from covey_providers.lxd.scripts import CLEAR

HOME = os.path.dirname(AGENT_CONFIG_PATH)
RUNTIME = f"{HOME}/runtime"
_SERVICE_FILE = "/etc/systemd/system/covey-agent.service"
UNTIL_SYSTEMD = "for _ in $(seq 600); do systemctl show-environment >/dev/null 2>&1 && break; sleep 0.1; done"

# The runtime holds no secret, and the script carries its checksum, so plain HTTP is enough.
_DOWNLOAD = r"""
fetch() {{
    exec 3<>/dev/tcp/{host}/{port} || return
    printf 'GET /{digest} HTTP/1.0\r\n\r\n' >&3
    while read -r -t 60 line <&3 && [ "$line" != $'\r' ]; do :; done
    timeout 1800 cat <&3 >runtime.tar && echo '{digest}  runtime.tar' | b2sum --check --status
}}
if [ ! -d runtime ]; then
    until (fetch) 2>fetch.log; do
        [ $SECONDS -lt {patience} ] ||
            {{ echo "cannot fetch the agent from {host}:{port}: $(cat fetch.log)" >&2; exit 1; }}
        sleep 0.$((SECONDS < 5 ? 1 : 9))
    done
    rm -rf runtime.new; mkdir runtime.new
    tar -C runtime.new --no-same-owner -xf runtime.tar
    mv runtime.new runtime; rm runtime.tar fetch.log
fi
"""

# Workloads that hooks started share the agent's service, so only the agent itself is ever killed.
_SERVICE = f"""[Unit]
Description=Covey's machine agent
After=network.target

[Service]
Environment=PYTHONPATH={RUNTIME}/packages PATH={SYSTEM_PATH}:{RUNTIME}/bin
ExecStart={RUNTIME}/bin/python3 -P -S -m covey_agent
ExecStopPost=/bin/sh -c '[ "$$EXIT_STATUS" != {REBOOT_EXIT_CODE} ] || systemctl reboot'
RestartPreventExitStatus={REBOOT_EXIT_CODE}
Restart=always
RestartSec=500ms
KillMode=process
StandardOutput=append:/var/log/covey-agent.log
StandardError=inherit

[Install]
WantedBy=multi-user.target
"""

UNINSTALL = f"""{CLEAR}
for name in agent controller mongod; do
    unit=/etc/systemd/system/covey-$name.service
    [ ! -e "$unit" ] || {{ systemctl disable --quiet --now "${{unit##*/}}"; rm "$unit"; }}
done
systemctl daemon-reload
find /usr/bin -maxdepth 1 -lname '/run/covey-agent/*' -delete
sed -i '/ (from Covey)$/d' /root/.ssh/authorized_keys /home/ubuntu/.ssh/authorized_keys 2>/dev/null
rm -rf --one-file-system {HOME} /var/lib/juju /run/covey-agent /var/log/covey-agent.log
"""


def install_script(agent: AgentConfig, download: str, digest: str, awaited: bool = False) -> str:
    """Harmless to repeat. `download` is the HOST:PORT at which the controller serves the runtime.

    Once the agent is installed, its config may be newer than this one, and stays.
    If it is `awaited`, it gives up early, since its caller can say why and try again.
    """
    patience = 20 if awaited else 86_400
    host, _, port = download.rpartition(":")
    machine = os.uname().machine
    return f"""#!/bin/bash
set -eu
[ "$(uname -m)" = {machine} ] || {{ echo "this controller has an agent only for {machine}" >&2; exit 1; }}
mkdir -p {HOME}; chmod 700 {HOME}; cd {HOME}
exec 9>>lock; flock 9
[ -e {_SERVICE_FILE} ] || {{ {_configure(agent)}; }}
{_DOWNLOAD.format(host=quote(host), port=int(port), digest=digest, patience=patience)}
printf %s {quote(_SERVICE)} >{_SERVICE_FILE}
{UNTIL_SYSTEMD}
systemctl enable --quiet --now --no-block covey-agent.service
"""


def redirect_script(agent: AgentConfig) -> str:
    return f"""set -eu
{_configure(agent)}
[ ! -e {_SERVICE_FILE} ] || systemctl restart covey-agent.service
"""


def _configure(agent: AgentConfig) -> str:
    draft, text = f"{AGENT_CONFIG_PATH}.new", quote(msgspec.json.encode(agent).decode())
    return f"printf %s {text} >{draft}; chmod 600 {draft}; sync {draft}; mv {draft} {AGENT_CONFIG_PATH}"
