"""What all of a machine's units share."""

from covey_agent.calls import Calls
from covey_agent.charm_files import CharmFiles
from covey_agent.link import Link
from covey_agent.logbook import Logbook
from covey_agent.mounts import Mounts
from covey_core.cloud import AgentConfig
from covey_core.model_config import ModelConfig
from covey_core.records import Model


class Services:
    def __init__(self, config: AgentConfig, boot: str) -> None:
        self.boot = boot
        self.link = Link(config)
        self.view = self.link.view
        self.calls = Calls(lambda: self.config)
        self.logbook = Logbook(self.link, self.calls, config.machine)
        self.mounts = Mounts(self.view)
        self.charm_files: dict[str, CharmFiles] = {}

    @property
    def config(self) -> AgentConfig:
        return self.link.lines.config

    def files(self, unit: str) -> CharmFiles:
        if unit not in self.charm_files:
            self.charm_files[unit] = CharmFiles(unit, self.calls)
        return self.charm_files[unit]

    @property
    def model_config(self) -> ModelConfig:
        return ModelConfig(self.view.only(Model).config)
