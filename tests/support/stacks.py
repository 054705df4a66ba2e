"""Templates made for one test."""

import yaml


def template(folder, resources, name="stack.yaml", version="2021-04-16", **sections):
    """Each resource is a type and its properties, and perhaps more of its definition."""
    resources = {
        key: {"type": kind, "properties": given, **dict(*more)}
        for key, (kind, given, *more) in resources.items()
    }
    outputs = {key: {"value": value} for key, value in sections.pop("outputs", {}).items()}
    document = {"heat_template_version": version, "resources": resources, "outputs": outputs, **sections}
    (folder / name).write_text(yaml.safe_dump(document))
    return folder / name


def ref(name):
    return {"get_resource": name}


def attr(*path):
    return {"get_attr": list(path)}


def server(**properties):
    return "OS::Nova::Server", {"flavor": "default", **properties}


def script(text, **properties):
    return "OS::Heat::SoftwareConfig", {"group": "script", "config": text, **properties}


def deployment(config, on, **properties):
    return "OS::Heat::SoftwareDeployment", {"config": ref(config), "server": ref(on), **properties}
