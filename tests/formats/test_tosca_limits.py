"""The installed `covey validate` on files that are made to exhaust it, or to reach outside their CSAR."""

import gzip
import io
import resource
import stat
import subprocess
import tarfile
import zipfile

import pytest
from tests.support.cli import Cli

from covey_formats.validation import validate

MIB = 2**20
HEAD = "tosca_definitions_version: tosca_2_0\n"
META = "TOSCA-Metadata/TOSCA.meta"
ARTIFACT = (
    HEAD + "node_types: {A: {}}\nservice_template: {node_templates: {a: {type: A, artifacts: {x: %s}}}}"
)


class Link(str):
    pass


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (384 * MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (15,) * 2)


def refusal(path):
    covey = Cli(path.parent)
    done = subprocess.run(
        [*covey.program, "validate", path],
        env=covey.env,
        preexec_fn=capped,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    return done.stdout + done.stderr


def aliases(levels):
    lines = (f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(levels))
    return f"{HEAD}dsl_definitions:\n  a0: &a0 x\n{''.join(lines)}"


def imports(*names):
    return f"{HEAD}imports: [{', '.join(names)}]"


def each(count, line):
    return "".join(line.replace("<n>", str(n)).replace("<next>", str(n + 1)) + "\n" for n in range(count))


def pack(path, files):
    if path.suffix == ".csar":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (stat.S_IFLNK if isinstance(content, Link) else stat.S_IFREG) << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED, 1)
        return path
    with tarfile.open(path, "w:gz" if path.suffix != ".tar" else "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Link):
                member.type, member.linkname = tarfile.SYMTYPE, content
            else:
                member.size = len(content)
            archive.addfile(member, io.BytesIO(content.encode()))
    return path


ENDLESS = {
    "an alias bomb": ({"main.yaml": aliases(12)}, "aliases expanded"),
    "an alias inside itself": ({"main.yaml": f"{HEAD}metadata: &a {{a: *a}}"}, "aliases expanded"),
    "an alias bomb shared among files": (
        {"main.yaml": imports(*(f"{n}.yaml" for n in range(900)))}
        | {f"{n}.yaml": aliases(5) for n in range(900)},
        "the files have more than 1000000 values",
    ),
    "an import cycle": (
        {"main.yaml": imports("a.yaml"), "a.yaml": imports("./b.yaml"), "b.yaml": imports("x/../a.yaml")},
        "import cycle: a.yaml imports b.yaml imports a.yaml",
    ),
    "a chain of imports": (
        {"main.yaml": imports("0.yaml")} | {f"{n}.yaml": imports(f"{n + 1}.yaml") for n in range(60)},
        "imports go deeper",
    ),
    "deep nesting": ({"main.yaml": f"{HEAD}metadata: {'[' * 200}"}, "nests deeper"),
    "endless nesting": ({"main.yaml": f"{HEAD}metadata: {'[' * MIB}"}, "nest"),
    "a default that contains itself": (
        {"main.yaml": HEAD + "data_types: {A: {properties: {a: {type: A, default: {}}}}}"},
        "nests deeper than 100 levels",
    ),
    "defaults that double": (
        {
            "main.yaml": f"{HEAD}data_types:\n  T40: {{}}\n"
            + each(40, "  T<n>: {properties: {a: &a {type: T<next>, default: {}}, b: *a}}")
        },
        "over 3000000 definitions",
    ),
    "copies of a large template": (
        {
            "main.yaml": aliases(5)
            + "node_types: {A: {properties: {p: {type: list}}}}\nservice_template:\n  node_templates:\n"
            + "    a: {type: A, properties: {p: *a5}}\n"
            + each(1000, "    a<n>: {copy: a}")
        },
        "over 3000000 definitions",
    ),
}


@pytest.mark.parametrize(("files", "cause"), ENDLESS.values(), ids=ENDLESS)
def test_what_has_no_end_is_refused_under_a_cap(tmp_path, files, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cause in refusal(tmp_path / "main.yaml")


def test_a_zip_bomb_is_never_unpacked(tmp_path):
    archive = zipfile.ZipFile(tmp_path / "a.csar", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("main.yaml", "w") as file:
        for _ in range(400):
            file.write(b" " * MIB)
    assert "larger than 4 MiB" in refusal(tmp_path / "a.csar")


@pytest.mark.parametrize(
    ("kind", "cause"), [(tarfile.REGTYPE, "unpacks to more than"), (tarfile.XHDTYPE, "too long a header")]
)
def test_a_tarball_is_judged_by_what_it_claims(tmp_path, kind, cause):
    member = tarfile.TarInfo("main.yaml")
    member.type, member.size = kind, 2**32
    (tmp_path / "a.tgz").write_bytes(gzip.compress(member.tobuf() + bytes(MIB)))
    assert cause in refusal(tmp_path / "a.tgz")


ESCAPES = {
    "an entry": ({"main.yaml": HEAD, "../evil.yaml": HEAD}, "escapes the archive"),
    "an absolute entry": ({"main.yaml": HEAD, "/evil.yaml": HEAD}, "escapes the archive"),
    "a link": ({"main.yaml": imports("up/secret.yaml"), "up": Link("..")}, 'link "up" points outside'),
    "the entry definitions": ({META: "Entry-Definitions: ../secret.yaml"}, "outside the CSAR"),
    "other definitions": (
        {META: "Entry-Definitions: a.yaml\nOther-Definitions: ../secret.yaml", "a.yaml": HEAD},
        "outside the CSAR",
    ),
    "an import": ({"main.yaml": imports("a/../../secret.yaml")}, "outside the CSAR"),
    "an import through a link": (
        {"main.yaml": imports("a/top/../../../secret.yaml"), "a/top": Link("..")},
        "outside the CSAR",
    ),
    "an artifact": ({"main.yaml": ARTIFACT % "../secret.yaml"}, "outside the CSAR"),
}


@pytest.mark.parametrize(("files", "cause"), ESCAPES.values(), ids=ESCAPES)
def test_nothing_leads_out_of_a_csar(tmp_path, files, cause):
    (tmp_path / "secret.yaml").write_text(HEAD)
    (tmp_path / "in").mkdir()
    assert cause in refusal(pack(tmp_path / "in/a.csar", files))
    assert cause in validate(pack(tmp_path / "in/a.tgz", files)).errors[0].message
    assert not list(tmp_path.rglob("evil*"))


@pytest.mark.parametrize("name", ["a.csar", "a.tar", "a.tar.gz"])
def test_links_and_dots_that_stay_inside_are_followed(tmp_path, name):
    files = {"./main.yaml": ARTIFACT % "lib/../lib/x.sh", "lib": Link("real"), "real/x.sh": "true"}
    verdict = validate(pack(tmp_path / name, files))
    assert (verdict.errors, verdict.warnings) == ([], [])
