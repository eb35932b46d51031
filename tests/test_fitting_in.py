"""Variables in specs, client certificates, --insecure, and a mounted volume."""

import ssl
from pathlib import Path

import pytest
import trustme
from support import cli, findings, run
from support.responses import whole

from infermeter import InfermeterError
from infermeter.spec import Spec
from infermeter.spec.sources import build_spec
from infermeter.wire.apis import APIS
from infermeter.wire.credentials import Credentials
from infermeter.wire.dialects import Dialect
from infermeter.wire.url import ServerUrl

SECRET = "s3cr3t-from-the-environment"


@pytest.fixture(autouse=True)
def _variables(monkeypatch):
    for name, value in {"HOST": "h", "N": "5", "ON": "false", "TEAM_TOKEN": SECRET, "ODD": "a\nrate: ${N}"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("UNSET", raising=False)


def from_yaml(content):
    Path("spec.yaml").write_text(content)
    return build_spec("spec.yaml", {})


def test_variables_fill_values_and_never_add_options():
    spec = from_yaml(
        "url: ${HOST}:${UNSET:-80}\nstream: ${ON}\nmodel: ${ODD}\nduration: ${UNSET:-}\ndataset: $${N}.csv\n"
        "template: Pay ${N}\nextra_body:\n  top_k: ${N}\n  user: '${N}'"
    )
    assert (spec.url, spec.stream, spec.model, spec.rate, spec.duration) == (
        ("h:80",),
        False,
        "a\nrate: ${N}",
        None,
        None,
    )
    assert (spec.dataset, str(spec.template), spec.extra_body) == ("${N}.csv", "Pay ${N}", {"top_k": 5, "user": "5"})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("api_key: ${UNSET}", "line 2: The environment variable UNSET is not set"),
        ("model: ${a b}", "Write a variable as"),
        ("extra_body: {top_k: ${N}}", "a variable needs quotes"),
        ("rate: ${TEAM_TOKEN}", r"rate is not valid with the value of \$TEAM_TOKEN"),
        ("model: m-${TEAM_TOKEN}", "would be stored"),
        ("metrics_url: http://${TEAM_TOKEN}.example/metrics", "would be stored"),
    ],
)
def test_a_bad_variable_is_named_and_a_secret_is_not_shown(line, message):
    with pytest.raises(InfermeterError, match=message) as caught:
        from_yaml(f"url: h\n{line}")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    "line", ["api_key: ${TEAM_TOKEN}", "header:\n  X-Team: ${TEAM_TOKEN}", "extra_body:\n  user: u-${TEAM_TOKEN}"]
)
def test_a_secret_reaches_the_server_and_nothing_else(mock, line):
    server = mock([whole({"error": f"bad {SECRET}"}, 500)])
    Path("spec.yaml").write_text(f"url: {server.url}\nrequests: 1\nout: run\n{line}")
    done = cli("run", "spec.yaml")
    assert SECRET in str(server.posts[0]) and "bad REDACTED" in done.stdout
    assert SECRET not in done.stdout + done.stderr + cli("export", "run").stdout
    assert not [path for path in Path("run").iterdir() if SECRET.encode() in path.read_bytes()]


@pytest.fixture
def mutual(tls, mock):
    """A server that wants a certificate, which is in client.crt and client.key, and in both.pem."""
    (authority := trustme.CA()).configure_trust(tls)
    tls.verify_mode, client = ssl.CERT_REQUIRED, authority.issue_cert("client")
    client.cert_chain_pems[0].write_to_path("client.crt")
    client.private_key_pem.write_to_path("client.key")
    client.private_key_and_cert_chain_pem.write_to_path("both.pem")
    authority.issue_cert("other").private_key_pem.write_to_path("other.key")
    return mock(tls=tls)


def test_a_client_certificate_is_presented_by_every_worker(mutual):
    assert run(mutual, client_cert="both.pem").summary["requests"]["ok"] == 1
    result = run(mutual, client_cert="client.crt", client_key="client.key", rate=1000, requests=4, workers=2)
    assert [worker["requests"]["ok"] for worker in result.summary["workers"]] == [2, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give --client-cert"),
        ({"client_cert": "absent.pem"}, "Cannot read --client-cert"),
        ({"client_cert": "client.crt"}, "no private key"),
        ({"client_cert": "client.key"}, "no certificate"),
        ({"client_cert": "client.crt", "client_key": "other.key"}, "another certificate's"),
        ({"client_key": "client.key"}, "needs --client-cert"),
    ],
)
def test_a_missing_or_wrong_certificate_is_explained(mutual, options, message):
    with pytest.raises(InfermeterError, match=message):
        run(mutual, **options)


def test_insecure_skips_the_check_and_is_recorded(tls, mock, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(InfermeterError, match="not trusted"):
        run(server := mock(tls=tls))
    result = run(server, insecure=True)
    assert result.summary["requests"]["ok"] == 1 and "insecure" in findings(result.summary)
    assert '"insecure": true' in (result.folder / "manifest.json").read_text()


@pytest.mark.parametrize("insecure", [False, True])
def test_a_providers_key_goes_only_to_a_host_that_is_verified(monkeypatch, insecure):
    """Only the headers are made: nothing is sent."""
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    spec = Spec.parse({"url": "https://api.openai.com", "insecure": insecure})
    credentials = Credentials(spec, ServerUrl.parse(spec.url[0]), APIS["chat"], Dialect(), None)
    assert (SECRET in str(credentials.headers), "--insecure" in credentials.held_back) == (not insecure, insecure)


def test_a_fresh_volume_takes_a_run_also_after_one_that_could_not_start(mock):
    Path("volume/lost+found").mkdir(parents=True)
    with pytest.raises(InfermeterError, match="401"):
        run(mock([whole({"error": "no"}, 401)]), out="volume")
    assert [path.name for path in Path("volume").iterdir()] == ["lost+found"]
    assert run(mock(), out="volume").summary["requests"]["ok"] == 1
    with pytest.raises(InfermeterError, match="not an empty folder"):
        run(mock(), out="volume")
