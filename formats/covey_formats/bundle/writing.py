"""Writes a bundle as YAML that both Covey and Juju read."""

import re
from collections.abc import Mapping

import yaml

from covey_core.bundle import EVERYWHERE, Bundle, BundleApplication, BundleMachine
from covey_core.constraints import spell_constraints
from covey_core.errors import Invalid
from covey_formats.bundle.files import INCLUDES


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Juju's YAML also takes y for true, and 1e3 and 0o7 for numbers.
        ambiguous = re.fullmatch(r"[yYnN]|[-+.0-9][-+._0-9a-fA-FoOxX]*", text)
        style = "|" if "\n" in text else "'" if ambiguous else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def write_bundle(bundle: Bundle) -> str:
    """Reading it gives the same bundle, but with option values as text, and nothing `unmet`."""
    base = _given(
        saas={name: {"url": url} for name, url in bundle.saas.items()},
        applications={name: _application(application) for name, application in bundle.applications.items()},
        machines={name: _shared(machine) for name, machine in bundle.machines.items()},
        relations=bundle.relations,
    )
    overlay = _given(**{name: _overlaid(application) for name, application in bundle.applications.items()})
    documents = [base, {"applications": overlay}] if overlay else [base]
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _overlaid(application: BundleApplication) -> dict[str, object]:
    """What Juju takes only from an overlay."""
    exposure = {} if application.exposure == {"": EVERYWHERE} else application.exposure
    return _given(
        **{"exposed-endpoints": {key: {"expose-to-cidrs": cidrs} for key, cidrs in exposure.items()}},
        offers={
            name: _given(endpoints=one.endpoints, acl=one.acl) for name, one in application.offers.items()
        },
    )


def _application(application: BundleApplication) -> dict[str, object]:
    return {
        **_given(charm=application.charm, channel=application.channel),
        **({} if application.revision is None else {"revision": application.revision}),
        **_given(
            num_units=application.units,
            to=application.to,
            expose=application.exposure == {"": EVERYWHERE},
            trust=application.trust,
            options=_literal(application.options),
            storage={name: str(directive) for name, directive in application.storage.items()},
            resources=application.resources,
            bindings=application.bindings,
        ),
        **_shared(application),
    }


def _shared(thing: BundleApplication | BundleMachine) -> dict[str, object]:
    return _given(
        base=thing.base and str(thing.base),
        constraints=spell_constraints(thing.constraints),
        annotations=_literal(thing.annotations),
    )


def _given(**fields: object) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value}


def _literal(values: Mapping[str, object]) -> dict[str, object]:
    """The format has no escape, and whoever deployed the result would send one of their own files."""
    for name, value in values.items():
        if isinstance(value, str) and value.startswith(INCLUDES):
            raise Invalid(f'cannot write "{name}" to a bundle: its value would be read as a file to include')
    return dict(values)
