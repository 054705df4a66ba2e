"""How each kind of artifact is run, and made to give its outputs as files."""

import posixpath
import shlex
from typing import Any

import msgspec

from covey_controller.services.graph import roles
from covey_core.errors import Refused
from covey_core.stacks.parts import LATER
from covey_formats.tosca.evaluation import plain
from covey_formats.tosca.model import Artifact

# TOSCA has a script's outputs be the variables that it exports.
_SHELL = """\
unset BASH_ENV
declare -A covey_before
for covey_name in $(compgen -e); do covey_before[$covey_name]=${!covey_name}; done
covey_report() {
    set +eux
    for covey_name in $(compgen -e); do
        case $covey_name in PWD | OLDPWD | SHLVL | _) continue ;; esac
        [[ -v covey_before[$covey_name] && ${covey_before[$covey_name]} == "${!covey_name}" ]] ||
            printf %s "${!covey_name}" >"$COVEY_OUTPUT.$covey_name"
    done
}
trap covey_report EXIT
"""
_PYTHON = """\
import atexit, os, runpy, sys

def report(before):
    for name, value in os.environb.items():
        if before.get(name) != value:
            with open(before[b"COVEY_OUTPUT"] + b"." + name, "wb") as file:
                file.write(value)

atexit.register(report, dict(os.environb))
sys.argv, sys.path[0] = sys.argv[1:], os.getcwd()
runpy.run_path(sys.argv[0], run_name="__main__")
"""
_ANSIBLE = """\
import json, os
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "covey"

    def v2_playbook_on_stats(self, stats):
        for name, value in (item for each in stats.custom.values() for item in each.items()):
            with open(os.environ["COVEY_OUTPUT"] + "." + name, "w") as file:
                file.write(value if isinstance(value, str) else json.dumps(value))
"""
_PLAYBOOK = """\
command -v ansible-playbook >/dev/null || { echo "its machine has no Ansible" >&2; exit 127; }
printf %s "$COVEY_INPUTS" >"$COVEY_FILES/.covey/inputs.yaml"
export ANSIBLE_CALLBACK_PLUGINS="$COVEY_FILES/.covey" LC_ALL=C.UTF-8
log="$COVEY_FILES/.covey/log" status=0
ansible-playbook -i localhost, -c local -e "@$COVEY_FILES/.covey/inputs.yaml" "$script" >"$log" 2>&1 ||
    status=$?
cat "$log"
grep -E '^(fatal|failed|.?ERROR)' "$log" >&2 || true
exit $status"""


def launch(
    primary: Artifact, path: str, files: dict[str, bytes], env: dict[str, str], inputs: dict[str, Any]
) -> str:
    """The line that runs it. Adds what that needs to the files and the environment."""
    kinds, suffix = (
        {one.lower() for one in roles(primary.type)} if primary.type else set(),
        posixpath.splitext(path)[1],
    )
    if path not in files or files[path].startswith(b"\x7fELF"):
        return 'exec "$script"'
    text = files[path] = files[path].removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    for name in (name for name in files if name.endswith(".sh")):  # which it may source
        files[name] = files[name].removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    words = (
        text.partition(b"\n")[0].removeprefix(b"#!").decode(errors="replace").split()
        if text[:2] == b"#!"
        else []
    )
    program, *flags = [word for word in words if word not in ("/usr/bin/env", "-S")] or [""]
    if suffix in (".yaml", ".yml") or {"ansible", "ansibleplaybook"} & kinds:
        files[".covey/covey.py"], env["COVEY_INPUTS"] = _ANSIBLE.encode(), _unsafe(plain(inputs, LATER))
        return _PLAYBOOK
    if "python" in program or (not program and (suffix == ".py" or "python" in kinds)):
        files[".covey/run.py"] = _PYTHON.encode()
        python = shlex.quote(program) if "python3" in program else "python3"
        return f'exec {python} "$COVEY_FILES/.covey/run.py" "$script"'
    if posixpath.basename(program) in ("sh", "bash") or (
        not program and (suffix in ("", ".sh", ".bash") or "bash" in kinds)
    ):
        files[".covey/outputs.sh"] = _SHELL.encode()
        return f'BASH_ENV="$COVEY_FILES/.covey/outputs.sh" exec {shlex.join(["bash", *flags])} "$script"'
    if not program:
        raise Refused(
            f'Covey cannot run "{primary.file}": it is not shell, Python or Ansible, and has no #! line'
        )
    return 'exec "$script"'


def _unsafe(value: Any) -> str:
    """YAML in which Ansible takes no text for a template."""
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{msgspec.json.encode(k).decode()}: {_unsafe(v)}" for k, v in value.items())
            + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_unsafe, value))}]"
    return "!unsafe " * (isinstance(value, str) and "{" in value) + msgspec.json.encode(value).decode()
