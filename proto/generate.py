"""Build hook: generates the gRPC stubs beside the .proto files."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateStubs(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root, "proto")
        sources = sorted(str(path.relative_to(folder)) for path in folder.glob("covey_proto/*.proto"))
        outputs = [f"--{kind}_out=." for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, *sources],
            cwd=folder,
            env={**os.environ, "PATH": path},
            check=True,
        )
        stub = folder / "covey_proto/offers_pb2_grpc.pyi"
        stub.write_text("# mypy: ignore-errors\n" + stub.read_text())
