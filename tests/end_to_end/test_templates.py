"""Checking and converting templates on a real controller."""

from tests.support.charms import write_files

from covey.client.templates import Templates
from covey_formats.heat import gather

TEMPLATES = {
    "plain.yaml": """
heat_template_version: covey-2027-01-01
resources: {web: {type: OS::Nova::Server, properties: {flavor: small}}}
outputs: {sum: {value: {map: [{yaql: {expression: $.data + 1, data: $1}}, [1, 2]]}}}
""",
    "network.yaml": "heat_template_version: wallaby\nresources: {net: {type: OS::Neutron::Net}}",
}


async def test_a_controller_says_what_it_can_run(cli, model, tmp_path):
    plain, network = (write_files(tmp_path, TEMPLATES) / name for name in TEMPLATES)
    lack = 'this needs networks, which the cloud "local" does not support'
    templates, against = Templates(model), f"--against=shared:{model.uuid}"
    assert (await templates.validate(gather(plain))).valid
    (error,) = (await templates.validate(gather(network))).errors
    assert (error.file, error.line, error.message) == ("network.yaml", 2, lack)
    assert await templates.convert(gather(plain), "hot") == cli("convert", plain, "--to", "hot")

    assert "valid template" in cli("validate", network)
    assert "valid template" in cli("validate", plain, against)
    refused = cli.run("validate", network, against)
    assert refused.returncode == 1 and lack in refused.stdout
    assert cli.json("resource-types", against) == cli.json("resource-types")
