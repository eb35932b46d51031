import gc
import os
import socket
import ssl
import subprocess

import pytest
import trustme
import uvloop
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from support import COMMAND, SHARED, installed, needs, unavailable
from support.mock_server import MockServer
from support.sockets import ask_for_stamps
from support.timers import Timers

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None,
    suppress_health_check=[HealthCheck.too_slow],
)  # fmt: skip
settings.load_profile("quick")
# Hypothesis also draws on the literals of whichever of our modules are loaded, so earlier tests would change its cases.
providers.is_local_module_file = lambda path: False


def pytest_collection_finish():
    gc.freeze()  # Every full collection would otherwise walk all the test modules and their imports.


@pytest.fixture(scope="session", autouse=True)
def _kernel_stamps():
    with socket.socket() as sock:
        ask_for_stamps(sock)
        yield


def pytest_runtest_setup(item):
    """Before any fixture, which may be what needs it."""
    for name in declared(item):
        needs.require(name)


def declared(item):
    return {name for mark in item.iter_markers("needs") for name in mark.args}


@pytest.fixture(scope="session", autouse=True)
def _bare_path(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", needs.path_with(needs.BASE.split(), tmp_path_factory.mktemp("bin")))
        yield


@pytest.fixture(autouse=True)
def _declared_programs(request, monkeypatch, tmp_path_factory):
    if programs := [program for name in declared(request.node) for program in needs.require(name)]:
        monkeypatch.setenv("PATH", needs.path_with(programs, tmp_path_factory.mktemp("bin")), prepend=os.pathsep)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in its own folder, and never sees the developer's keys or sensors."""
    monkeypatch.setenv("INFERMETER_SYSFS", str(tmp_path / "no-sensors"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.chdir(tmp_path)
    for name in [
        name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL", "OPENAI_ENDPOINT", "OLLAMA_HOST"))
    ]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        unavailable("needs the folder of shared captures and data beside the checkout")
    return SHARED


@pytest.fixture
def mock():
    """Starts scripted servers, and stops them afterwards."""
    servers = []

    def start(*args, **kwargs):
        servers.append(MockServer(*args, **kwargs))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def timers(monkeypatch):
    """In runs of this process, a limit of AN_HOUR runs out on `timers.run_out()`."""
    monkeypatch.setattr(uvloop, "new_event_loop", (timers := Timers()).new_loop)
    return timers


@pytest.fixture(scope="session")
def simulator():
    """The URL of a quick `infermeter simulate`."""
    command = [COMMAND, "simulate", "--port", "0", "--decode-ms", "2", "--prefill-ms", "10"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.fixture(scope="session")
def finished_run(simulator, tmp_path_factory):
    """The folder of one ordinary run. Tests that change it work on a copy."""
    out = tmp_path_factory.mktemp("finished") / "run"
    flags = "--rate 100 --requests 60 --output-tokens 16 --warmup 3 --slo ttft.p90<=60s,e2e.p90<=120s"
    assert installed("run", "--url", simulator, "--out", out, *flags.split()).returncode == 0
    return out


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    needs.require("chromium")
    flags = ["--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=needs.find("chromium"), args=flags, env=needs.whole_environment()
        )


@pytest.fixture
def show(browser):
    """Opens a run's report or the page at a path, which must raise no error and fetch nothing."""
    problems, pages = [], []

    def open_report(result, **context):
        pages.append(page := browser.new_page(offline=True, **context))
        page.set_default_timeout(120_000)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        page.goto(getattr(result, "report", result).resolve().as_uri())
        page.wait_for_selector("body[data-drawn]", state="attached")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture
def tls(monkeypatch, tmp_path):
    """A server's TLS context, whose authority is trusted and is in ca.pem."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context
