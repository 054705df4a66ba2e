import subprocess
import zipfile
from pathlib import Path

import pytest
import yaml
from tests.support.charms import write_files
from uv import find_uv_bin

from covey.packing import archive_name, open_charm, platforms
from covey_core.errors import CoveyError
from covey_formats.charm import read_charm
from covey_providers.local.sandbox import bubblewrap

HEAD = "name: shop\ntype: charm\ntitle: The Shop\nbase: ubuntu@24.04\n"
SHELL = {"hooks/install": "#!/bin/sh\n"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{bubblewrap().parent}", prepend=":")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("COVEY_LAYER_INDEX", "file:///nowhere/")
    for name in ("CHARM_LAYERS_DIR", "CHARM_INTERFACES_DIR"):
        monkeypatch.delenv(name, raising=False)


def pack(folder, reports=None):
    with open_charm(folder, ([] if reports is None else reports).append) as file:
        read_charm(file)
        with zipfile.ZipFile(file) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


def recipe_of(**parts):
    return HEAD + yaml.safe_dump({"parts": parts})


def test_one_file_is_split_into_the_charms_own(tmp_path):
    recipe = (
        HEAD
        + "config:\n  options:\n    v: {type: string, default: 1.10}\nactions:\n  go: {description: Go}\n"
    )
    clutter = {".git/HEAD": "", "old.charm": "", "notes.txt": "", ".jujuignore": "*.txt\r\n"}
    files = pack(write_files(tmp_path / "c", {"charmcraft.yaml": recipe, "src/charm.py": "", **clutter}))
    assert files.keys() == {
        "metadata.yaml",
        "config.yaml",
        "actions.yaml",
        "manifest.yaml",
        "dispatch",
        "src/charm.py",
        "charmcraft.yaml",
    }
    assert yaml.safe_load(files["metadata.yaml"]) == {"name": "shop", "display-name": "The Shop"}
    assert b"default: 1.10" in files["config.yaml"]
    assert yaml.safe_load(files["manifest.yaml"])["bases"][0]["channel"] == "24.04"


def test_packing_happens_again_only_after_a_change(tmp_path):
    folder, reports = write_files(tmp_path / "c", {"charmcraft.yaml": HEAD, **SHELL}), []
    assert pack(folder, reports) == pack(folder, reports)
    assert len(reports) == 1
    write_files(folder, {"hooks/install": "#!/bin/sh\nchanged\n"})
    assert b"changed" in pack(folder, reports)["hooks/install"]


def test_parts_are_built_in_order_and_filtered(tmp_path):
    parts = """parts:
  made:
    plugin: nil
    after: [files]
    build-environment: [{WORD: "made by $CRAFT_PART_NAME"}]
    override-build: (cat $CRAFT_STAGE/data/kept; echo $WORD) >$CRAFT_PART_INSTALL/made
  files:
    plugin: dump
    organize: {extra: data}
    prime: [hooks, data, -data/dropped]
"""
    source = {"charmcraft.yaml": HEAD + parts, "extra/kept": "kept\n", "extra/dropped": "", **SHELL}
    files = pack(write_files(tmp_path / "c", source))
    assert files.keys() == {"metadata.yaml", "manifest.yaml", "hooks/install", "data/kept", "made"}
    assert files["made"] == b"kept\nmade by made\n"


def test_a_build_script_neither_reads_nor_changes_the_host(tmp_path):
    secret = write_files(tmp_path, {"secret": "x"}) / "secret"
    script = f"craftctl default; test ! -e {secret}; touch /etc/covey-built; test ! -w /usr"
    recipe = recipe_of(all={"plugin": "dump", "override-build": script})
    assert "hooks/install" in pack(write_files(tmp_path / "c", {"charmcraft.yaml": recipe, **SHELL}))
    assert not Path("/etc/covey-built").exists()


def test_a_build_is_lent_pip_and_no_other_library(tmp_path):
    script = "craftctl default; find /run/covey -path '*packages/*' -prune -print >$CRAFT_PART_INSTALL/seen"
    recipe = recipe_of(all={"plugin": "dump", "override-build": script})
    files = pack(write_files(tmp_path / "c", {"charmcraft.yaml": recipe, **SHELL}))
    assert files["seen"] == b"/run/covey/packages/pip\n"


def test_the_uv_plugin_installs_what_is_locked(tmp_path):
    project = (
        '[project]\nname = "shop"\nversion = "0"\nrequires-python = ">=3.8"\ndependencies = ["six==1.16.0"]\n'
    )
    recipe = HEAD + "parts:\n  charm: {plugin: uv, source: ., build-snaps: [astral-uv]}\n"
    folder = write_files(
        tmp_path / "c", {"charmcraft.yaml": recipe, "pyproject.toml": project, "src/charm.py": ""}
    )
    subprocess.run([find_uv_bin(), "lock", "--system-certs", "--quiet"], cwd=folder, check=True)
    files = pack(folder)
    assert b'"1.16.0"' in files["venv/six.py"]
    assert "pyproject.toml" not in files


def test_the_poetry_plugin_installs_the_chosen_groups(tmp_path):
    project = """[tool.poetry]
package-mode = false
dependencies = {python = "^3.9"}
group.libs.dependencies = {six = "1.16.0"}
group.lint.dependencies = {mccabe = "0.7.0"}
"""
    recipe = recipe_of(
        charm={
            "plugin": "poetry",
            "poetry-export-extra-args": ["--only", "main,libs"],
            "override-build": "poetry lock; craftctl default; cp requirements.txt $CRAFT_PART_INSTALL",
        }
    )
    source = {"charmcraft.yaml": recipe, "pyproject.toml": project, "src/charm.py": ""}
    files = pack(write_files(tmp_path / "c", source))
    assert b'"1.16.0"' in files["venv/six.py"]
    assert b"six==1.16.0" in files["requirements.txt"]
    assert "venv/mccabe.py" not in files


def test_requirements_overrule_what_a_library_asks_for(tmp_path):
    source = {
        "charmcraft.yaml": HEAD,
        "src/charm.py": "",
        "requirements.txt": "Six==1.16.0\n",
        "lib/charms/db/v0/client.py": 'PYDEPS = ["six==1.15.0", "mccabe>=0.7"]\n',
    }
    files = pack(write_files(tmp_path / "c", source))
    assert b'"1.16.0"' in files["venv/six.py"]
    assert "venv/mccabe.py" in files


def test_a_reactive_charm_is_merged_with_the_users_layers(tmp_path, monkeypatch):
    def option(name):
        return f"options:\n  {name}: {{type: string, default: x, description: An option}}\n"

    base = {"layer.yaml": "{}", "config.yaml": option("inherited"), "hooks/hook.template": "#!/bin/sh\n"}
    checkout = write_files(tmp_path / "checkout", base | SHELL)
    (tmp_path / "layers").mkdir()
    (tmp_path / "layers/base").symlink_to(checkout)
    monkeypatch.setenv("CHARM_LAYERS_DIR", str(tmp_path / "layers"))
    top = {
        "layer.yaml": "includes: ['layer:base']\n",
        "metadata.yaml": "name: shop\nsummary: s\ndescription: d\nmaintainer: A <a@b.test>\nseries: []\n",
        "config.yaml": option("own"),
    }
    folder = write_files(tmp_path / "c", top)
    assert yaml.safe_load(pack(folder)["config.yaml"])["options"].keys() == {"inherited", "own"}

    write_files(checkout, {"hooks/install": "#!/bin/sh\nchanged\n"})
    assert b"changed" in pack(folder)["hooks/install"]

    for name in top:
        (folder / name).unlink()
    part = {"plugin": "reactive", "source-subdir": "src", "reactive-charm-build-arguments": ["-w nothing"]}
    write_files(folder / "src", top)
    write_files(folder, {"charmcraft.yaml": yaml.safe_dump({"parts": {"charm": part}})})
    with pytest.raises(CoveyError, match="Missing required path: nothing"):
        pack(folder)


def test_a_built_reactive_charm_is_not_built_again(tmp_path):
    built = {"metadata.yaml": "name: shop\n", "layer.yaml": "{}", ".build.manifest": "{}", **SHELL}
    assert pack(write_files(tmp_path / "c", built)).keys() == built.keys()


def test_every_step_can_be_overridden(tmp_path):
    part = {
        "plugin": "dump",
        "source-subdir": "inner",
        "override-pull": "craftctl default; echo pull >inner/steps; craftctl set version=1",
        "override-build": "echo build $CRAFT_PROJECT_NAME >>steps; craftctl default",
        "override-stage": "craftctl default; echo stage >>steps; rm unwanted",
        "override-prime": "craftctl default; echo prime >>steps",
    }
    source = {"charmcraft.yaml": recipe_of(all=part), "inner/unwanted": "", "inner/hooks/install": ""}
    files = pack(write_files(tmp_path / "c", source))
    assert files.keys() == {"metadata.yaml", "manifest.yaml", "hooks/install", "steps"}
    assert files["steps"] == b"pull\nbuild shop\nstage\nprime\n"


def test_installing_build_tools_is_skipped(tmp_path):
    tools = {"plugin": "nil", "override-build": "false; uv tool install poetry"}
    script = "snap install rustup; apt-get install -y cargo; rustup default stable; craftctl default"
    recipe = recipe_of(tools=tools, charm={"after": ["tools"], "override-build": script, "prime": ["-junk"]})
    reports = []
    files = pack(write_files(tmp_path / "c", {"charmcraft.yaml": recipe, "junk": "", **SHELL}), reports)
    assert files.keys() == {"metadata.yaml", "manifest.yaml", "hooks/install", "charmcraft.yaml"}
    assert 'Skipping part "tools"' in reports[1]


def test_links_are_followed_within_the_repository_only(tmp_path):
    write_files(tmp_path, {"secret": "x", "repo/.git/config": "x", "repo/shared/code.py": "shared"})
    recipe = recipe_of(all={"plugin": "dump", "prime": ["hooks/*"]})
    folder = write_files(tmp_path / "repo/c", {"charmcraft.yaml": recipe, **SHELL})
    (folder / "hooks/lib").symlink_to("../../shared")
    (folder / "hooks/start").symlink_to("install")
    (folder / "hooks/here").symlink_to(".")
    files = pack(folder)
    assert (files["hooks/lib/code.py"], files["hooks/start"]) == (b"shared", b"#!/bin/sh\n")
    assert files["hooks/here"] == b"."
    for target in ("../../../secret", "../../.git/config"):
        (folder / "hooks/out").unlink(missing_ok=True)
        (folder / "hooks/out").symlink_to(target)
        with pytest.raises(CoveyError, match='link "hooks/out" points outside the archive'):
            pack(folder)


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        ("platforms:\n  arm64:\n  amd64:", "shop_amd64.charm"),
        ("platforms:\n  ubuntu@22.04:arm64:\n  ubuntu@24.04:amd64:", "shop_ubuntu@24.04-amd64.charm"),
        ("platforms: {noble: {build-on: amd64, build-for: ['ubuntu@24.04:amd64']}}", "shop_noble.charm"),
        ("platforms: {any: {build-on: amd64, build-for: all}}", "shop_any.charm"),
        ("platforms: {s390x: null}", "shop_amd64.charm"),
        ("bases: [{name: ubuntu, channel: 22.10}]", "shop_ubuntu-22.10-amd64.charm"),
        (
            "bases: [{run-on: [{name: u, channel: 1, architectures: [amd64, arm64]},"
            " {name: u, channel: 2}]}]",
            "shop_u-1-amd64-arm64_u-2-amd64.charm",
        ),
        ("", "shop.charm"),
    ],
)
def test_the_archive_is_named_as_by_charmcraft(tmp_path, monkeypatch, recipe, name):
    monkeypatch.setattr(platforms, "host_architecture", lambda: "amd64")
    assert archive_name(write_files(tmp_path, {"charmcraft.yaml": recipe}), "shop") == name


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("parts:\n  c: {plugin: rust}", r'charmcraft.yaml:6: parts.c.plugin: "rust" is not supported'),
        ("parts:\n  c: {plugin: dump, stage-packages: [x]}", "stage-packages: not supported"),
        ("parts:\n  c: {plugin: dump, source: ../up}", "not a path inside the project"),
        (
            "parts:\n  c: {plugin: nil, override-build: echo sorry; false}",
            '(?s)building part "c" failed.*sorry',
        ),
        ("config:\n  options:\n    a: {type: itn}", "charmcraft.yaml:7: config.options.a.type"),
        ("parts:\n  c: {plugin: dump, source-type: git}", 'source-type: "git" is not supported'),
        ("parts:\n  c: {plugin: dump, source-subdir: gone}", "(?s)building part.*gone"),
        ("parts:\n  ../c: {plugin: dump}", "name a part with"),
        ("parts:\n  c: {plugin: reactive, reactive-charm-build-arguments: [a'b]}", "is not finished"),
        ("parts:\n  c: {plugin: nil, override-build: craftctl get x}", "craftctl get is not supported"),
        ("parts:\n  c: {plugin: nil, override-prime: rmdir $PWD; ln -s /etc $PWD}", "folder with a link"),
        ("platforms: {../x: null}", "cannot be part of a file's name"),
        ("extensions: [flask-framework]", "extensions: not supported"),
    ],
)
def test_what_cannot_be_packed_is_refused_by_name(tmp_path, recipe, message):
    with pytest.raises(CoveyError, match=message):
        pack(write_files(tmp_path / "c", {"charmcraft.yaml": HEAD + recipe, **SHELL}))


def test_keys_with_no_value_are_kept(tmp_path):
    recipe = HEAD + "peers:\nactions:\n  go:\nextra-bindings:\n  public:\n"
    files = pack(write_files(tmp_path / "c", {"charmcraft.yaml": recipe, **SHELL}))
    assert yaml.safe_load(files["actions.yaml"]) == {"go": None}
    assert yaml.safe_load(files["metadata.yaml"])["extra-bindings"] == {"public": None}
    assert b"peers" not in files["metadata.yaml"]
