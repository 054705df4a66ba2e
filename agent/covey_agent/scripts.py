"""Runs the scripts of a stack's server: user data, deployments, and the operations of TOSCA nodes."""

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
from covey_core.stacks.specs import ANY_OUTPUT, FILES, Script
from covey_system.files import remove_tree


async def run_script(services: Services, transcript: Transcript, job: Job) -> int:
    script = msgspec.json.decode(await services.calls.fetch_script(transcript.task.id), type=Script)
    await services.mounts.follow_view(unit="")
    folder = paths.SCRIPTS / transcript.task.id
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        (program := folder / "script").write_text(script.text)
        program.chmod(0o700)
        for name, sha256 in (script.files | script.uploads).items():
            (file := folder / "files" / name).parent.mkdir(parents=True, exist_ok=True)
            with file.open("wb") as opened:
                if name in script.uploads:
                    await services.calls.fetch_file(sha256, opened)
                else:
                    opened.write(script.contents[sha256])
            file.chmod(0o755)
        env = {name: value.replace(FILES, f"{folder}/files") for name, value in script.env.items()}
        env |= dict.fromkeys(("heat_outputs_path", "COVEY_OUTPUT"), f"{folder}/output")
        with transcript.capturing() as outputs:
            code = await run_shell(
                shlex.quote(str(program)), machine_environment(services) | env, "/", outputs, job
            )
        names = script.outputs
        if names == (ANY_OUTPUT,):
            names = tuple(file.name.removeprefix("output.") for file in folder.glob("output.*"))
        files = {name: Path(f"{folder}/output.{name}") for name in names}
        if sum(file.stat().st_size for file in files.values() if file.is_file()) > limits.RECORD_BYTES // 4:
            raise Invalid(f"its outputs come to more than {limits.RECORD_BYTES // 4} bytes")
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
