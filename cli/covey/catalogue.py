"""Every command, with its module and summary, so that help needs to load none of them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from covey.commands.command import Command

_GROUPS = {
    "controllers": {
        "bootstrap": "Start a new controller",
        "start-controller": "Start a local controller and its machines, after a stop, reboot or crash",
        "stop-controller": "Stop a local controller and its machines",
        "destroy-controller": "Destroy a controller and its models, running their hooks",
        "kill-controller": "Remove a controller and all that carries its tag, even if it is dead",
    },
    "maintenance": {
        "create-backup": "Write an encrypted archive of a running controller",
        "restore-backup": "Bring a controller back from an archive, on a new host",
        "upgrade-controller": "Bring a controller to this client's build",
        "upgrade-model": "Bring a model's agents to the controller's build",
    },
    "nodes": {
        "enable-ha": "Grow a controller to three nodes or more, so that it outlives the loss of one",
        "nodes": "List a controller's nodes",
        "remove-node": "Take a node away from a controller, whether it is alive or dead",
        "prepare-controller": "Write settings for controller processes that you run on your own MongoDB",
        "prepare-node": "Write settings for one more such process",
    },
    "accounts": {
        "controllers": "List the known controllers",
        "show-controller": "Show a controller's details",
        "rename-controller": "Change the name by which this client knows a controller",
        "unregister": "Forget a controller, leaving it running",
        "switch": "Choose or show the current controller and model",
        "whoami": "Show the current controller, model and user",
        "version": "Show Covey's version",
    },
    "users": {
        "add-user": "Add a user, and print the token with which to register",
        "register": "Join a controller, with a token from add-user",
        "users": "List a controller's users",
        "show-user": "Show a user's details",
        "disable-user": "Shut a user out, keeping their access for later",
        "enable-user": "Let a disabled user in again",
        "remove-user": "Remove a user",
        "grant": "Give a user access to models, offers or the controller",
        "revoke": "Take a level of access from a user",
        "audit-log": "Show who changed what",
    },
    "clouds": {
        "clouds": "List the known clouds",
        "show-cloud": "Show a cloud's details",
        "add-cloud": "Add a cloud from a clouds.yaml",
        "update-cloud": "Change a cloud's definition",
        "remove-cloud": "Remove a cloud and its credentials",
        "default-region": "Show or choose the region to use when none is named",
    },
    "credentials": {
        "credentials": "List the known credentials",
        "add-credential": "Add a cloud's credentials from a credentials.yaml",
        "update-credential": "Change credentials, and resume the models that they had suspended",
        "remove-credential": "Remove a credential",
        "default-credential": "Show or choose the credential to use when none is named",
        "autoload-credentials": "Add the credentials in AWS's and OpenStack's own files and variables",
    },
    "models": {
        "models": "List a controller's models",
        "add-model": "Add a model and switch to it",
        "show-model": "Show a model's details",
        "rename-model": "Rename a model; nothing in it is disturbed",
        "destroy-model": "Destroy a model and all in it",
        "cloud-resources": "List what carries a model's tags, from the cloud itself",
    },
    "moves": {
        "migrate": "Move a running model to another controller",
        "show-migration": "Show the moves to and from a controller",
        "abort-migration": "Call off a move that is not yet committed",
        "claim-model": "Serve or drop a frozen copy of a model, when the other controller is gone",
    },
    "applications": {
        "deploy": "Deploy a charm as a new application, a bundle, or a template as a stack",
        "refresh": "Give an application a new charm",
        "add-unit": "Add units to an application",
        "add-machine": "Add empty machines",
        "retry-provisioning": "Try again now to make machines that the cloud refused",
        "integrate": "Join two applications in a relation",
        "resolved": "Run a failed hook again, or count it as done",
    },
    "configuration": {
        "config": "Show or change an application's options",
        "model-config": "Show or change a model's options",
        "model-defaults": "Show or change the options that new models start with",
        "constraints": "Show an application's constraints",
        "set-constraints": "Set the constraints for an application's new machines",
        "model-constraints": "Show a model's constraints",
        "set-model-constraints": "Set the constraints for a model's new machines",
        "trust": "Let an application use the cloud's credential",
        "expose": "Open an application's ports to the outside",
        "unexpose": "Close an application's ports to the outside",
    },
    "removals": {
        "remove-relation": "Remove the relation between two applications",
        "remove-unit": "Remove units, and machines left empty",
        "remove-application": "Remove applications, and machines left empty",
        "remove-machine": "Remove machines",
    },
    "observation": {
        "status": "Show a model's applications, units and machines",
        "machines": "List a model's machines",
        "wait": "Wait until a model has no work pending",
        "debug-log": "Show a model's log",
        "show-application": "Show an application's details",
        "show-unit": "Show units' details, with their relation data",
        "show-status-log": "Show the history of a status",
    },
    "tasks": {
        "run": "Run an action on units",
        "exec": "Run a shell command on units or machines",
        "actions": "List an application's actions",
        "show-action": "Show an action's parameters",
        "operations": "List the actions and commands that were run",
        "show-operation": "Show an operation, with the results of its tasks",
        "show-task": "Show a task's result",
        "cancel-task": "Cancel tasks, killing those that are running",
    },
    "shells": {
        "ssh": "Open a shell, or run a command, on a unit's machine",
        "scp": "Copy files to or from machines",
        "debug-hooks": "Open a shell in the context of a unit's failed or next hook",
        "ssh-keys": "List the SSH keys that a model's machines accept",
        "add-ssh-key": "Add SSH keys to a model",
        "remove-ssh-key": "Remove SSH keys from a model",
        "tunnel": "Carry an SSH connection to a machine, as a ProxyCommand",
    },
    "secrets": {
        "secrets": "List a model's secrets",
        "show-secret": "Show a secret",
        "add-secret": "Add a secret",
        "update-secret": "Change a secret",
        "grant-secret": "Let applications read a secret",
        "revoke-secret": "Stop applications from reading a secret",
        "remove-secret": "Remove a secret, or one revision of it",
    },
    "storage": {
        "storage": "List a model's storage",
        "add-storage": "Add storage to a unit",
        "attach-storage": "Give detached storage to a unit",
        "detach-storage": "Take storage from its unit, keeping the data",
        "remove-storage": "Remove storage, destroying its data or releasing it",
    },
    "charms": {
        "pack": "Pack a charm's folder into a .charm file",
        "publish": "Put a charm in the controller's catalog",
        "unpublish": "Take a charm out of the catalog",
        "find": "Search the catalog and Charmhub",
        "info": "Show a charm's channels and endpoints, and what fits them",
        "resources": "List an application's resources",
        "attach-resource": "Give an application new resource files",
    },
    "bundles": {
        "export-bundle": "Write a model as a bundle",
        "diff-bundle": "Show how a model differs from a bundle",
    },
    "offers": {
        "offer": "Offer an application's endpoints to other models",
        "offers": "List a model's offers, and who uses them",
        "find-offers": "List the offers that you may see",
        "show-offer": "Show an offer's details",
        "consume": "Add another model's offer to this one, to integrate with",
        "remove-offer": "Remove offers",
        "remove-saas": "Remove consumed offers, and their relations",
    },
    "helping": {
        "doctor": "Check this host, a controller and a model's cloud, and say how to mend each fault",
        "completion": "Print the script that completes commands and names in bash, zsh or fish",
    },
    "shims": {
        "shim": "Write programs named juju and charmcraft that run Covey",
    },
    "stacks": {
        "stacks": "List a model's stacks",
        "show-stack": "Show a stack's status, outputs and resources",
        "stack-events": "Show what has happened to a stack",
        "export-stack": "Print a stack's template",
        "signal-stack": "Fire a stack's scaling policy",
        "remove-stack": "Remove a stack and all in it",
    },
    "services": {
        "inventory": "List the machines and declared nodes that TOSCA services may use",
        "add-inventory": "Declare nodes that already exist, or update them",
        "remove-inventory": "Forget declared nodes",
        "scale-stack": "Set how many instances a TOSCA node has",
        "run-operation": "Run an operation of a TOSCA node",
        "run-workflow": "Run a workflow of a TOSCA service",
        "notify": "Send a TOSCA node a notification, which may set off a policy",
    },
    "templates": {
        "convert": "Print a template in another version or dialect",
        "resource-types": "List the resource types that templates may use",
        "show-resource-type": "Show a resource type's properties and attributes",
    },
    "validation": {
        "validate": "Check charms, bundles, overlays and templates, with no controller",
    },
    "pictures": {
        "dashboard": "Open a web page that shows and changes models, live",
        "graph": "Print the topology of a model, or of a TOSCA file, as Mermaid or DOT",
    },
}

COMMANDS = {name: (module, summary) for module, group in _GROUPS.items() for name, summary in group.items()}

ALIASES = {
    "--version": "version",
    **{
        f"list-{name}": name
        for name in (
            "actions",
            "clouds",
            "controllers",
            "credentials",
            "machines",
            "models",
            "offers",
            "operations",
            "resources",
            "secrets",
            "ssh-keys",
            "storage",
            "users",
        )
    },
    "debug-hook": "debug-hooks",
    "relate": "integrate",
    "resolve": "resolved",
    "set-default-credential": "default-credential",
    "set-default-region": "default-region",
    "update-credentials": "update-credential",
}


def load(name: str) -> "Command":
    command: Command = getattr(import_module(f"covey.commands.{COMMANDS[name][0]}"), name.replace("-", "_"))
    return command


def overview() -> str:
    groups = (
        "\n".join(f"  {name:<23}{summary}" for name, summary in group.items()) for group in _GROUPS.values()
    )
    return "\n\n".join(
        [
            "Usage: covey COMMAND [OPTIONS]",
            "Covey runs applications on machines. To begin: covey bootstrap local NAME",
            *groups,
            "See `covey help COMMAND` for a command's options.",
        ]
    )
