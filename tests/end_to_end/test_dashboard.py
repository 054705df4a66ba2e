"""The dashboard's door, and its page in a real browser."""

import shutil
import signal
from contextlib import contextmanager

import aiohttp
import pytest
from playwright.sync_api import expect, sync_playwright
from tests.support.charms import shell_charm
from tests.support.cli import EXAMPLES, REPOSITORY, join

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
in_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="it needs Chromium")


@contextmanager
def dashboard(cli):
    with cli.start("dashboard", "--no-browser", "-m", cli.env["COVEY_MODEL"]) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130 and "Traceback" not in process.stderr.read()


@contextmanager
def browser():
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--disable-sync",
    ]
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def aimed(shared, request):
    """Like `cli`, with no event loop, since the browser's driver brings its own."""
    name = request.node.name.replace("_", "-")[:40].strip("-")
    shared("add-model", name, "--no-switch")
    yield type(shared)(shared.home, COVEY_MODEL=f"shared:{name}")
    shared("destroy-model", name, "--no-prompt", "--force")


async def greet(session, address, secret, **headers):
    socket = await session.ws_connect(f"{address}socket", headers={"Origin": address.rstrip("/")} | headers)
    await socket.send_str(secret)
    return socket, await socket.receive()


async def test_only_the_first_to_show_the_token_gets_in_and_with_the_users_own_rights(cli, model, tmp_path):
    reader = join(cli, "onlooker", tmp_path, "read", model.uuid)
    reader.env["COVEY_MODEL"] = model.uuid
    with dashboard(reader) as link:
        address, start, token = link.replace("?token=", "#").split("#")
        async with aiohttp.ClientSession() as session:
            for headers in (
                {"Origin": "http://elsewhere.example"},
                {"Host": "a.example", "Origin": "http://a.example"},
            ):
                with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                    await greet(session, address, token, **headers)
            assert (await greet(session, address, ""))[1].type == aiohttp.WSMsgType.CLOSE
            socket, welcome = await greet(session, address, token)
            assert (await greet(session, address, token))[1].type == aiohttp.WSMsgType.CLOSE
            assert (await greet(session, address, welcome.json()["key"]))[1].json() == welcome.json()

            async def error_of(**change):
                await socket.send_json({"id": 1, "ask": "apply", "model": start, "change": change})
                return (await socket.receive_json())["error"]

            assert "permission denied" in await error_of(change="add", application="web", count=1)
            assert "not a valid charm name" in await error_of(change="deploy", charm=str(EXAMPLES / "db"))
            assert "Invalid value 'destroy'" in await error_of(change="destroy")


@pytest.mark.slow
@in_browser
def test_a_user_adds_connects_scales_and_configures_applications(aimed):
    def apply(button, planned):
        button.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text(planned)
        page.get_by_role("button", name="Apply").press("Enter")
        expect(page.get_by_role("dialog")).to_be_hidden()

    for name in ("db", "web"):
        aimed("publish", EXAMPLES / name)
    with dashboard(aimed) as link, browser() as chromium:
        (page := chromium.new_page()).goto(link)
        for name in ("db", "web"):
            page.get_by_role("link", name="Add an application").press("Enter")
            apply(page.get_by_role("button", name=f"Add {name}"), f"{name}/0")
        apply(page.get_by_role("button", name="Connect db:db and web:db"), "relation")
        page.get_by_label("Units", exact=True).fill("2")
        apply(page.get_by_role("button", name="Scale"), "web/1")
        page.get_by_label("greeting").fill("from the page")
        apply(page.get_by_role("button", name="Configure"), "from the page")
        expect(page.get_by_role("link", name="web, 2 active")).to_be_visible()
        page.reload()
        page.get_by_label("Units", exact=True).fill("1")
        apply(page.get_by_role("button", name="Scale"), "destroy")
        expect(page.get_by_role("link", name="web, 1 active")).to_be_visible()
    assert aimed("config", "web", "greeting").strip() == "from the page"
    assert '-->|"' in aimed("graph")
    for name in ("db", "web"):
        aimed("unpublish", name)


@pytest.mark.slow
@in_browser
def test_the_page_follows_the_model_and_shows_a_charms_words_as_text(aimed, tmp_path):
    hooks = {
        "install": f"status-set blocked '{MARKUP}'",
        "config-changed": f"[ ! -e /fail ] || {{ echo '{MARKUP} broke'; exit 1; }}",
    }
    with dashboard(aimed) as link, browser() as chromium:
        (page := chromium.new_page()).goto(link)
        expect(page.get_by_text("The model is empty.")).to_be_visible()
        aimed("deploy", shell_charm(tmp_path, "odd", hooks, options={"n": {"type": "int"}}))
        expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
        aimed("exec", "--machine", "0", "--", "touch /fail")
        aimed("config", "odd", "n=1")
        page.get_by_role("link", name="odd, 1 error").click()
        page.get_by_role("link", name="odd/0").click()
        expect(page.locator("pre")).to_have_text(f"{MARKUP} broke")
        expect(page.get_by_role("cell", name="running install hook")).to_be_visible()
        expect(page.locator("img, b")).to_have_count(0)

        aimed("deploy", REPOSITORY / "examples/tosca/site.yaml")
        page.get_by_role("link", name="site, create complete").click()
        expect(page.get_by_role("cell", name=":8080")).to_be_visible()

        for stale in (link, link.partition("#")[0]):
            (other := chromium.new_page()).goto(stale)
            expect(other.get_by_role("alert")).to_contain_text("has been used, or has no token")
            expect(other.get_by_role("link")).to_have_count(0)
        other.goto(link.partition("#")[0].replace("127.0.0.1", "localhost") + "icon.svg")
        opens = """url => new Promise((tell) =>
            Object.assign(new WebSocket(url), {onopen: () => tell(true), onerror: () => tell(false)}))"""
        assert not other.evaluate(opens, link.partition("#")[0].replace("http", "ws") + "socket")
