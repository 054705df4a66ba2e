"""Runs the scripts of a stack's server: its user data, and its deployments."""

import shlex
from pathlib import Path

import msgspec

from covey_agent import paths
from covey_agent.hooks.environment import machine_environment
from covey_agent.hooks.processes import Job, run_shell
from covey_agent.hooks.transcript import Transcript
from covey_agent.services import Services
from covey_core import limits
from covey_core.errors import Invalid
from covey_core.stacks.specs import Script
from covey_system.files import remove_tree


async def run_script(services: Services, transcript: Transcript, job: Job) -> int:
    script = msgspec.json.decode(await services.calls.fetch_script(transcript.task.id), type=Script)
    await services.mounts.follow_view(unit="")
    folder = paths.SCRIPTS / transcript.task.id
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        (program := folder / "script").write_text(script.text)
        program.chmod(0o700)
        env = machine_environment(services) | script.env | {"heat_outputs_path": f"{folder}/output"}
        with transcript.capturing() as outputs:
            code = await run_shell(shlex.quote(str(program)), env, "/", outputs, job)
        files = {name: Path(f"{folder}/output.{name}") for name in script.outputs}
        transcript.results["outputs"] = {
            name: _read(name, file) for name, file in files.items() if file.is_file()
        }
        return code
    finally:
        remove_tree(folder)


def _read(name: str, file: Path) -> str:
    if file.stat().st_size > limits.SCRIPT_OUTPUT_BYTES:
        raise Invalid(f'the output "{name}" is larger than {limits.SCRIPT_OUTPUT_BYTES} bytes')
    return file.read_text(errors="replace")
