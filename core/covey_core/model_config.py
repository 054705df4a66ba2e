"""The options that every model has."""

from collections.abc import Collection, Iterable, Mapping

from covey_core import limits
from covey_core.durations import parse_duration
from covey_core.errors import Invalid
from covey_core.options import Option, Value, effective, revise
from covey_core.stacks.settings import DEFAULT_QUOTA, SETTINGS

PROXIES = ("http", "https", "ftp", "no")

MODEL_OPTIONS = {
    "automatically-retry-hooks": Option("boolean", True, "Run a failed hook again, with growing pauses."),
    "charmhub-url": Option("url", "https://api.charmhub.io", "Charmhub's API; empty for the catalog alone."),
    "application-stack-quota": Option("string", DEFAULT_QUOTA, "The most that one charm's stack may hold."),
    "flavor-map": Option("string", "", "Templates' flavors as constraints: big: mem=8G cores=4; *: mem=1G"),
    "image-map": Option(
        "string", "", "Templates' images as bases or constraints: noble: ubuntu@24.04; *: default"
    ),
    "network-map": Option("string", "", "Templates' networks: public: ext-net; *: default"),
    "hook-timeout": Option("timeout", "0s", "When to kill a hook and all that it started; 0s for never."),
    "update-status-hook-interval": Option("duration", "5m", "The time between update-status hooks."),
    "warm-hooks": Option("boolean", True, "Fork ops hooks from an interpreter that has imported ops."),
    **{f"{kind}-proxy": Option("string", "", f"{kind}_proxy for hooks.") for kind in PROXIES},
    **{
        f"juju-{kind}-proxy": Option("string", "", f"JUJU_CHARM_{kind.upper()}_PROXY for hooks.")
        for kind in PROXIES
    },
}


def model_options(names: Iterable[str]) -> dict[str, Option]:
    """Scripts written for Juju set keys that mean nothing to Covey. Those are kept as text."""
    return dict.fromkeys(names, Option(description="Has no effect in Covey.")) | MODEL_OPTIONS


def revise_model_config(
    chosen: Mapping[str, Value],
    values: Mapping[str, Value],
    reset: Collection[str] = (),
    options: Mapping[str, Option] = MODEL_OPTIONS,
) -> dict[str, Value]:
    for name, value in values.items():
        if name.endswith("-proxy") and (len(str(value)) > limits.PROXY_CHARACTERS or "\0" in str(value)):
            raise Invalid(
                f'option "{name}" must have no NUL, and at most {limits.PROXY_CHARACTERS} characters'
            )
        if name in SETTINGS:
            SETTINGS[name](str(value))
    return revise("a model", options, chosen, values, reset)


class ModelConfig:
    """A model's choices, with defaults filled in."""

    def __init__(self, chosen: Mapping[str, Value]) -> None:
        self.values = effective(MODEL_OPTIONS, chosen)
        self.retry_hooks = bool(self.values["automatically-retry-hooks"])
        self.warm_hooks = bool(self.values["warm-hooks"])
        self.update_status_seconds = parse_duration(str(self.values["update-status-hook-interval"]))
        self.hook_seconds = parse_duration(str(self.values["hook-timeout"]))
        self.charmhub_url = str(self.values["charmhub-url"]).rstrip("/")
