import os

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from msgspec import structs

from covey_core import limits
from covey_core.bundle import EVERYWHERE, Bundle, BundleApplication, BundleMachine, BundleOffer
from covey_core.charm import Base
from covey_core.directives import StorageDirective
from covey_core.errors import Invalid
from covey_formats.bundle import is_bundle, read_bundle, write_bundle

JAMMY, NOBLE = Base("ubuntu", "22.04"), Base("ubuntu", "24.04")
SHOP = """
series: jammy
variables:
  version: &version 1.10
machines:
  0:
  '1': {base: ubuntu@24.04, constraints: mem=2G, annotations: {rack: 7}}
applications:
  web:
    charm: ./web
    num_units: 3
    to: [0, 'lxd:1', db/0]
    expose: true
    options: {version: *version, debug: yes, mode: , empty: ''}
    resources: {site: site.tgz, theme: 4}
    bindings: {'': alpha}
  db:
    charm: ch:mysql
    channel: 8.0
    revision: 0
    base: ubuntu@24.04/stable
    scale: 1
    trust: true
    constraints: cores=2
    storage: {data: '10G,2'}
relations:
- [web:db, db]
"""


@pytest.fixture
def read(tmp_path):
    def read(base, *overlays):
        paths = [tmp_path / "overlays" / f"{n}.yaml" for n in range(len(overlays))]
        for path, text in zip((tmp_path / "bundle.yaml", *paths), (base, *overlays), strict=True):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return read_bundle(tmp_path, paths)

    return read


def one(fields):
    return f"applications:\n  a: {{charm: a, {fields}}}\n"


def test_a_bundle_reads_as_it_was_written(read, tmp_path):
    web = BundleApplication(
        charm=str(tmp_path / "web"),
        base=JAMMY,
        units=3,
        to=("0", "lxd:1", "db/0"),
        options={"version": "1.10", "debug": "yes", "mode": None, "empty": ""},
        exposure={"": EVERYWHERE},
        resources={"site": str(tmp_path / "site.tgz"), "theme": 4},
        bindings={"": "alpha"},
    )
    db = BundleApplication("mysql", "8.0/stable", 0, NOBLE, 1, constraints={"cores": 2}, trust=True)
    assert read(SHOP) == Bundle(
        {"web": web, "db": structs.replace(db, storage={"data": StorageDirective("", 2, 10240)})},
        {"0": BundleMachine(JAMMY), "1": BundleMachine(NOBLE, {"mem": 2048}, {"rack": "7"})},
        (("web:db", "db"),),
    )
    assert read(SHOP.replace("applications:", "services:")) == read(SHOP)


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("k8s-2go", ("k8s-2go", None, None)),
        ("cs:mysql-57", ("mysql", 57, None)),
        ("cs:~some.one/jammy/my-sql-5", ("my-sql", 5, JAMMY)),
        ("ch:amd64/noble/mysql-5", ("mysql", 5, NOBLE)),
        ("local:/charms/x", ("/charms/x", None, None)),
    ],
)
def test_charm_references(read, reference, expected):
    application = read(f"applications: {{a: {{charm: '{reference}'}}}}").applications["a"]
    assert (application.charm, application.revision, application.base) == expected


def test_overlays_change_only_what_they_name(read, tmp_path):
    overlay = """
    default-base: ubuntu@24.04
    machines: {5: }
    applications:
      web: {to: [5], options: {debug: , extra: 1}, resources: , bindings: {}}
      db: {series: jammy, num_units: 2}
      cache: {charm: ./cache}
    relations: [[web, cache], [db, web:db]]
    """
    bundle = read(SHOP, overlay)
    web, db, cache = bundle.applications.values()
    assert web.options == {"version": "1.10", "mode": None, "empty": "", "extra": "1"}
    assert (web.to, web.units, web.resources, web.bindings) == (("5",), 3, {}, {"": "alpha"})
    assert (web.base, db.base, db.units) == (NOBLE, JAMMY, 2)
    assert (web.charm, cache.charm) == (str(tmp_path / "web"), str(tmp_path / "overlays/cache"))
    assert list(bundle.machines) == ["5"]
    assert bundle.relations == (("web:db", "db"), ("web", "cache"))


def test_null_removes_an_application_and_its_relations(read):
    removal = "applications: {web: , absent: }"
    bundle = read(SHOP, removal)
    assert (list(bundle.applications), bundle.relations) == (["db"], ())
    assert read(f"{SHOP}---\n{removal}\n---\n") == bundle
    assert read(SHOP, removal, "applications: {web: {charm: w}}\nrelations: [[db, web]]").relations == (
        ("db", "web"),
    )


def test_included_files_are_relative_to_the_file_that_names_them(read, tmp_path):
    (tmp_path / "overlays").mkdir()
    (tmp_path / "key").write_text("base\n")
    (tmp_path / "overlays/key").write_bytes(b"\xff")
    base = one("options: {x: 'include-file://key'}")
    bundle = read(base, one("annotations: {y: 'include-base64://key'}"))
    assert (bundle.applications["a"].options, bundle.applications["a"].annotations) == (
        {"x": "base\n"},
        {"y": "/w=="},
    )
    with pytest.raises(Invalid, match=r"0.yaml:2: .*use include-base64"):
        read(base, base)


def test_included_files_are_bounded(read, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "big").write_bytes(b"x" * (limits.INCLUDED_BYTES // 2 + 1))
    with pytest.raises(Invalid, match=r"(?s)options.p: cannot include.*options.b: .*more than 16 MiB"):
        read(one("options: {p: 'include-file://pipe', a: &big 'include-file://big', b: *big}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at least one application"),
        ("- a", "expected keys and values"),
        ("kind: Pod", "not a bundle"),
        ("aplications: {a: {charm: a}, b: {charm: b}}\nrelations: [[a, b]]", 'did you mean "applications"'),
        (one("") + "seires: jammy", 'did you mean "series"'),
        (one("") + "services: {b: {charm: b}}", "only one of them"),
        (one("") + "bundle: k8s", 'did you mean "kubernetes"|choose from kubernetes'),
        ("applications: {a: }", "charm: a value is required"),
        ("applications: {a: {charn: a}}", 'did you mean "charm"'),
        ("applications: {a: {charm: charms/a}}", "starts with ./"),
        ("applications: {A: {charm: a}}", "not a valid application name"),
        (one("num-units: 1, to: [new]"), 'did you mean "num_units"'),
        (one("num_units: -1, to: [new]"), "a number from 0"),
        (one("num_units: 1, scale: 1"), "not both"),
        (one("series: jamy"), 'did you mean "jammy"'),
        (one("channel: a/b"), "not a channel"),
        (one("constraints: memm=1G"), 'did you mean "mem"'),
        (one("options: {x: [1]}"), "options.x: expected a single value"),
        (one('resources: {x: "a\\0"}'), "expected a path"),
        (one("exposed-endpoints: {x: {expose-to-cidrs: [10.0.0.1]}}"), "not a CIDR"),
        (one("expose: true, exposed-endpoints: {x: }"), "opens every endpoint"),
        (one("to: [new]"), r"1 placement\(s\)"),
        (one("num_units: 1, to: ['lxd:3']"), 'no machine "3"'),
        (one("num_units: 1, to: [b]"), 'no application "b"'),
        (one("num_units: 1, to: ['docker:0']"), "not supported"),
        (one("num_units: 1, to: [b/1]") + "  b: {charm: b, num_units: 1}", "numbered from 0"),
        (one("num_units: 1, to: [b]") + "  b: {charm: b, num_units: 1, to: ['lxd:a']}", "circle"),
        (one("") + "machines: {x: }", "whole number"),
        (one("") + "relations: [[a, b]]", 'no application "b"'),
        (one("") + "relations: [[a:x, a:y]]", "itself"),
        (one("") + "relations: [[a, [b, c]]]", "exactly two"),
        (one("options: {x: *nothing}"), 'no anchor "nothing"'),
    ],
)
def test_one_mistake_gives_one_problem(read, text, message):
    with pytest.raises(Invalid, match=rf"^\S*bundle.yaml:\d: .*({message})[^\n]*$"):
        read(text)


def test_offers_and_saas_are_read_and_written(read):
    offering = one("offers: {o: {endpoints: [x], acl: {bob: consume}}}")
    bundle = read(offering + "saas: {far: {url: 'c:bob/other.db'}}\nrelations: [[a, far]]")
    assert bundle.saas == {"far": "c:bob/other.db"}
    assert bundle.applications["a"].offers == {"o": BundleOffer(("x",), {"bob": "consume"})}
    assert read(write_bundle(bundle)) == bundle
    for text, words in {
        offering + "saas: {far: {url: db}}": "is not an offer's URL",
        offering + "saas: {far: {url: 'other.db:x'}}": "names an endpoint",
        offering + "saas: {far: {uri: other.db}}": 'did you mean "url"',
        offering.replace("consume", "write"): "consume",
        offering.replace("[x]", "[]"): 'needs its "endpoints"',
    }.items():
        with pytest.raises(Invalid, match=words):
            read(text)


def test_what_covey_cannot_deploy_is_unmet(read, tmp_path):
    fields = (
        "num_units: 1, to: [zone=a], devices: {gpu: '1,gpu'}, "
        "offers: {o: {endpoints: [x], acl: {everyone@external: read}}}, "
        "exposed-endpoints: {x: {expose-to-spaces: [dmz]}}"
    )
    bundle = read(one(fields) + "saas: {far: {url: other.db}}\nrelations: [[a, far]]")
    assert len(bundle.unmet) == 4
    assert f'placement by zone ("applications.a.to", at {tmp_path}/bundle.yaml:2)' in bundle.unmet
    assert read("bundle: kubernetes\n" + one("scale: 1, placement: a=b")).unmet[0].startswith("Kubernetes")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"bundle.yaml": "["}, True),
        ({"bundle.yaml": "", "charmcraft.yaml": "type: bundle"}, True),
        ({"bundle.yaml": "", "charmcraft.yaml": "type: charm"}, False),
        ({"bundle.yaml": "", "metadata.yaml": ""}, False),
        ({"a.charm": ""}, False),
    ],
)
def test_a_bundle_is_told_from_a_charm(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert is_bundle(tmp_path) == expected
    assert [name for name in (*files, "mysql") if is_bundle(tmp_path / name)] == list(
        files.keys() & {"bundle.yaml"}
    )


def test_typed_options_are_written_in_their_types(read):
    options = {"a": True, "b": 3, "c": 1.5, "d": "1e3", "e": None}
    text = write_bundle(Bundle({"a": BundleApplication("a", options=options)}))
    assert "b: 3\n" in text and "d: '1e3'\n" in text
    assert read(text).applications["a"].options == {"a": "true", "b": "3", "c": "1.5", "d": "1e3", "e": None}


def test_a_value_is_never_written_so_as_to_include_a_file():
    with pytest.raises(Invalid, match="file to include"):
        write_bundle(Bundle({"a": BundleApplication("a", options={"x": "include-file://key"})}))


NAMES = st.sampled_from(["web", "db", "no", "null", "y", "a-1b"])
TEXTS = st.text().filter(lambda text: not text.startswith("include-")) | st.sampled_from(
    ["1.10", "~", "<<", "=", "0644", "a\n b\n\n", " a\n", "a\r\n", "2024-01-01"]
)
NOTES = st.dictionaries(TEXTS, TEXTS, max_size=3)
BASES = st.sampled_from([None, JAMMY, Base("centos", "7")])
CONSTRAINTS = st.fixed_dictionaries(
    {}, optional={"mem": st.none() | st.integers(0, 9999), "tags": st.just(["a", "^b"])}
)
APPLICATIONS = st.builds(
    BundleApplication,
    charm=NAMES | st.just("/my charms/web"),
    channel=st.sampled_from(["", "1.10/edge/fix"]),
    revision=st.none() | st.integers(0, 99),
    base=BASES,
    units=st.integers(2, 9),
    to=st.lists(st.sampled_from(["0", "lxd:0", "new", "kvm"]), max_size=2).map(tuple),
    options=st.dictionaries(TEXTS, st.none() | TEXTS, max_size=4),
    constraints=CONSTRAINTS,
    exposure=st.dictionaries(NAMES | st.just(""), st.sampled_from([EVERYWHERE, ("10.0.0.0/8",)]), max_size=2),
    trust=st.booleans(),
    storage=st.dictionaries(
        NAMES,
        st.builds(StorageDirective, st.just("") | NAMES, st.none() | st.integers(0, 3), st.integers(0, 99)),
    ),
    resources=st.dictionaries(NAMES, st.integers(0, 99) | st.just("/site.tgz")),
    bindings=st.dictionaries(NAMES | st.just(""), NAMES),
    annotations=NOTES,
)
BUNDLES = st.builds(
    Bundle,
    applications=st.fixed_dictionaries({"web": APPLICATIONS, "no": APPLICATIONS}),
    machines=st.fixed_dictionaries({"0": st.builds(BundleMachine, BASES, CONSTRAINTS, NOTES)}),
    relations=st.lists(st.tuples(st.sampled_from(["web", "web:db"]), st.just("no")), unique=True).map(tuple),
)


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(bundle=BUNDLES)
def test_a_written_bundle_reads_back_equal(tmp_path_factory, bundle):
    path = tmp_path_factory.getbasetemp() / "written.yaml"
    path.write_text(write_bundle(bundle))
    assert read_bundle(path) == bundle
