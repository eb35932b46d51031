"""A key goes only where it was meant to, and into no file and no output."""

import json
import re
import socket
import sqlite3
import subprocess
from pathlib import Path
from random import Random
from string import ascii_letters, digits

import pyarrow.parquet as pq
import pytest
from support import COMMAND, cli, findings, run, write_jsonl
from support.answering import says
from support.mlperf import news, write_table
from support.responses import whole
from support.simulated import simulating

import infermeter
from infermeter import redaction
from infermeter.servers import host_guard
from infermeter.servers.truth_server import TruthServer
from infermeter.spec import Spec, options
from infermeter.wire.apis import APIS
from infermeter.wire.credentials import Credentials
from infermeter.wire.dialects import Dialect
from infermeter.wire.url import ServerUrl

PROVIDERS = ("OPENAI", "ANTHROPIC", "AZURE_OPENAI", "OLLAMA", "GEMINI", "GROQ", "CEREBRAS", "OPENROUTER")
MARK, PIN = "PLANTED", 7391047265


@pytest.fixture
def every_key(monkeypatch):
    for name in PROVIDERS:
        monkeypatch.setenv(f"{name}_API_KEY", f"{MARK}-{name}-1")


@pytest.mark.parametrize(
    ("url", "api", "environment", "sent"),
    [
        ("https://api.openai.com", "chat", {}, "OPENAI"),
        ("eu.api.openai.com", "responses", {}, "OPENAI"),
        ("https://api.anthropic.com", "chat", {}, "ANTHROPIC"),
        ("https://mine.openai.azure.com", "azure", {}, "AZURE_OPENAI"),
        ("api.groq.com", "chat", {}, "GROQ"),
        ("https://ollama.com", "ollama", {}, "OLLAMA"),
        ("api.groq.com", "chat", {"GROQ_API_KEY": ""}, None),
        ("http://api.openai.com", "chat", {}, None),
        ("https://api.openai.com.example.org", "chat", {}, None),
        ("https://notapi.openai.com", "chat", {}, None),
        ("https://example.org/api.openai.com", "chat", {}, None),
        ("localhost:4000", "chat", {"OPENAI_BASE_URL": "http://localhost:4000/v1"}, "OPENAI"),
        ("localhost:4001", "chat", {"OPENAI_BASE_URL": "http://localhost:4000/v1"}, None),
        ("http://gate.example.org", "chat", {"OPENAI_BASE_URL": "https://gate.example.org"}, None),
        ("localhost:4000", "chat", {"OPENAI_BASE_URL": "::"}, None),
        ("gate:1", "anthropic", {"OPENAI_BASE_URL": "gate:1", "ANTHROPIC_BASE_URL": "gate:1"}, "ANTHROPIC"),
        ("box.example.org:11434", "ollama", {"OLLAMA_HOST": "box.example.org"}, "OLLAMA"),
        ("https://example.org", "chat", {"INFERMETER_API_KEY": "ours"}, "INFERMETER"),
    ],
)
def test_which_variable_a_host_gets(every_key, monkeypatch, url, api, environment, sent):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    credentials = Credentials(Spec.parse({"url": url}), ServerUrl.parse(url), APIS[api], Dialect(), None)
    assert credentials.source == (sent and f"${sent}_API_KEY")


@pytest.mark.parametrize("api", ["chat", "completions", "responses", "anthropic", "azure", "ollama"])
def test_a_strangers_server_gets_no_providers_key(every_key, mock, api):
    server = mock()
    run(server, api=api, model="mock")
    assert server.posts and MARK not in str([*server.gets, *server.posts])


@pytest.mark.parametrize("refuses", ["list", "request"])
@pytest.mark.parametrize(("api", "name"), [("chat", "OPENAI"), ("anthropic", "ANTHROPIC")])
def test_a_401_names_the_variable_that_was_held_back(every_key, mock, refuses, api, name):
    no = [whole({"error": "who?"}, 401)]
    server = mock(no, **({"models": lambda request: no} if refuses == "list" else {}))
    done = cli("run", "--url", server.url, "--api", api, "--requests", 1)
    assert done.returncode == 2 and done.stderr.count(f"${name}_API_KEY was held back") == 1
    assert f"INFERMETER_API_KEY=${name}_API_KEY, or {name}_BASE_URL={server.url}" in done.stderr


def test_a_watch_and_a_judge_say_so_too(every_key, mock):
    refusing = mock([whole({"error": "who?"}, 401)])
    Path("w.yaml").write_text(f"endpoints: {{e: {{url: '{refusing.url}'}}}}")
    assert "$OPENAI_API_KEY was held back" in cli("watch", "w.yaml", "--once").stderr
    data = write_jsonl("q.jsonl", [{"question": "Who?", "answer": "You"}])
    done = cli(
        "run", "--url", mock().url, "--dataset", data, "--grader", "rubric", "--judge-url", refusing.url, "--out", "o"
    )
    [score] = pq.read_table("o/scores.parquet").to_pylist()
    assert "INFERMETER_JUDGE_API_KEY=$OPENAI_API_KEY" in score["note"] and MARK not in f"{refusing.posts}{done}"


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("h/v1?code=K&api-version=2024-10-21", "h/v1?code=REDACTED-86be&api-version=2024-10-21"),
        ("h?K", "h?REDACTED-86be"),
        ("h?apiKey=K", "h?apiKey=REDACTED"),
        ("h?S0VZ==", "h?REDACTED-b758"),
        ("h?sig=1&&K#K", "h?sig=REDACTED&&REDACTED-86be#REDACTED-86be"),
        ("h?api-version=1;code=K", "h?api-version=REDACTED-766a"),
        ("postgresql+psycopg://u:K@h/db", "postgresql+psycopg://REDACTED@h/db"),
        ("https://u:K@h/a&b=c", "https://REDACTED@h/a&b=c"),
        ("https://h/sk-helicone-abcdefg-hijklmn-opqrstu/v1", "https://h/REDACTED-b650/v1"),
        ("https://h//auth/Zq7Xw2Lp9Rt4/v1", "https://h//auth/REDACTED/v1"),
        ("https://h/api_key=letmein/v1", "https://h/REDACTED-0f73/v1"),
        ("h:8000/api-key/letmein/v1", "h:8000/api-key/REDACTED/v1"),
        ("https://h/api/mcp/s/ZDk4MTIzNDU2Nzg5MDEy==/mcp", "https://h/api/mcp/s/REDACTED-583c/mcp"),
        ("https://h/123e4567-e89b-12d3-a456-426614174000/v1", "https://h/REDACTED-986c/v1"),
    ],
)
def test_what_is_kept_of_a_url(written, stored):
    assert redaction.redact_url(written) == stored == redaction.redact_url(stored)


@pytest.mark.parametrize(
    "url",
    [
        "https://a1b2c3d4e5f6g7h8i9j0.example.org/v1/chat/completions",
        "https://key/llama-3.1-70b-instruct/v1",
        "https://h/openai/deployments/gpt4omini20240718prod/chat/completions",
        "https://h/v1/projects/123456789012345678/locations/us-central1/endpoints/openapi",
        "https://h/hf-inference/models/meta-llama/Meta-Llama-3-8B-Instruct/v1",
        "https://h/hf-llama-3-8b-instruct/xai-grok-3-mini-prod/v1",
        "https://h/Qwen3-235B-A22B-Instruct-2507-FP8/Mixtral-8x22B-v0.1/DeepSeekCoderInstruct/v1",
        "https://h/auth/v1beta1",
        "https://h/prod-east-chat-main/CustomerSupportAssistant/v1",
        "https://h/sk-telecom/auth/openai/v1",
        "https://h/o/m/resolve/0123456789abcdef0123456789abcdef01234567/m.gguf",
    ],
)
def test_a_path_with_no_key_is_kept(url):
    assert (redaction.redact_url(url), redaction.secrets_in_url(url)) == (url, [])


@pytest.mark.parametrize(
    ("letters", "length"),
    [
        (ascii_letters + digits + "-_", 21),
        (ascii_letters + digits, 16),
        (ascii_letters, 24),
        ("0123456789abcdef", 32),
        (ascii_letters[:26], 24),
        (digits, 24),
    ],
)
def test_nearly_every_random_part_of_a_path_is_withheld(letters, length):
    random = Random(0)
    keys = ["".join(random.choices(letters, k=length)) for _ in range(1000)]
    assert sum(key in redaction.redact_url(f"https://h/{key}/v1") for key in keys) <= 20


def test_a_recorded_program_keeps_an_account_number_and_loses_a_key(mock, monkeypatch):
    account, url = "3f2b8c1e7a4d4e9bb6f02c5d8e1a9f34", mock().url
    monkeypatch.setenv("ACCOUNT", account)
    monkeypatch.setenv("GATE", f"{MARK}-1")
    program = ("sh", "-c", 'echo "$ACCOUNT, $GATE."', f"{url.removeprefix('http://')}/{account}/v1")
    done = cli("record", "--url", f"{url}/{account}/key/{MARK}-1/v1", "--out", "o", "--", *program)
    assert f"{account}, ." in done.stdout and account not in Path("o/manifest.json").read_text()


def test_a_judge_that_is_given_again_for_its_key_keeps_its_price(mock):
    judge = f"{mock(says('VERDICT: PASS')).url}/key/{MARK}-1/v1"
    data = write_jsonl("q.jsonl", [{"question": "Q", "answer": "A"}])
    infermeter.run(
        url=mock().url, dataset=data, grader="rubric", judge_url=judge, judge_price="input=1,output=2", out="o"
    )
    assert "Replace REDACTED in --judge-url" in cli("score", "o").stderr
    assert cli("score", "o", "--judge-url", judge).returncode == 0
    assert json.loads(Path("o/manifest.json").read_text())["spec"]["judge_price"] == "input=1,output=2"


def test_a_key_in_groups_is_withheld():
    assert "YOP28" not in redaction.redact_url("https://h/gw/AHAQ9-YOP28-CBLNP-K1QTH-FSEIZ/v1")


def test_an_address_that_is_given_as_a_file_is_not_repeated():
    done = cli("run", "http://127.0.0.1:1/a0123456789abcdef/v1")
    assert done.returncode == 2 and "give --url" in done.stderr and "0123456789" not in done.stderr


def test_a_key_in_the_path_is_sent_and_must_be_given_again(mock):
    server = mock()
    one, other = (f"{server.url}/{account}0123456789abcdef/v1" for account in "ab")
    runs = [infermeter.run(url=url, requests=2, out=name).folder for name, url in (("a", one), ("b", other))]
    assert server.posts[0].path == "/a0123456789abcdef/v1/chat/completions"
    assert len(json.loads(cli("leaderboard", *runs, "--json").stdout)["boards"][0]["systems"]) == 2
    stored = json.loads(Path("a/manifest.json").read_text())["spec"]["url"]
    assert "Replace REDACTED in --url" in cli("run", "--url", stored).stderr


def test_a_server_with_no_list_is_named_without_the_key_in_its_path(mock):
    done = cli("run", "--url", f"{mock(models=lambda request: [whole({}, 404)]).url}/key/{MARK}-1/v1")
    assert "/key/REDACTED/v1/models answered HTTP 404" in done.stderr and MARK not in done.stderr


def test_a_schema_and_ordinary_fields_are_kept_whole():
    schema = {"type": "object", "properties": {"author": {"type": "string"}, "key": {"enum": ["a_rather_long_label"]}}}
    body = {"response_format": {"json_schema": {"schema": schema}}, "stop_token": "END", "keep_token": True, "top_k": 5}
    assert (redaction.redact_json(body), redaction.secrets_in_json(body)) == (body, [])


@pytest.mark.parametrize(
    ("answer", "query", "body"),
    [
        ("llama3", "?model=llama3", None),
        ("Llama-3.1-8B-Instruct", "?model=Llama-3.1-8B-Instruct", None),
        ("Paris2024 gpt-4o", "", {"keywords": ["Paris2024"], "metadata": {"author": "Written for gpt-4o"}}),
        ("science-fiction-novel", "", {"guided_json": {"$defs": {"Key": {"enum": ["science-fiction-novel"]}}}}),
    ],
)
def test_a_right_answer_is_not_taken_for_a_secret(mock, answer, query, body):
    data = write_jsonl("q.jsonl", [{"question": "Q", "answer": answer}])
    url = f"{mock(says(answer)).url}/v1{query}"
    summary = infermeter.run(url=url, dataset=data, grader="exact", extra_body=body).summary
    assert summary["quality"]["passed"] == 1 and "replies_redacted" not in findings(summary)


def test_a_reply_that_lost_a_key_says_so(mock):
    data = write_jsonl("q.jsonl", [{"question": "Q", "answer": "sk-abc123"}])
    done = infermeter.run(url=mock(says("sk-abc123")).url, dataset=data, grader="exact", api_key="sk-abc123")
    assert findings(done.summary)["replies_redacted"]["evidence"] == {"replies": 1}
    assert done.requests().select(["text", "redacted"]).to_pylist() == [{"text": "REDACTED", "redacted": True}]


def test_two_deployments_are_never_taken_for_one(mock):
    url, flags = f"{mock().url}/v1?deployment=", ["--requests", 2, "--concurrency", "1,2", "--out", "sweep"]
    assert (
        cli("sweep", "--url", f"{url}alpha", *flags).returncode
        == 0
        == cli("sweep", "--url", f"{url}alpha", *flags).returncode
    )
    assert "differs in --url" in cli("sweep", "--url", f"{url}beta", *flags).stderr
    runs = [infermeter.run(url=url + name, requests=2, out=name).folder for name in ("alpha", "beta")]
    [board] = json.loads(cli("leaderboard", *runs, "--json").stdout)["boards"]
    assert len(board["systems"]) == 2


def test_a_data_set_given_as_a_url_is_refused_without_its_key(mock):
    done = cli("run", "--url", (url := mock().url), "--dataset", f"{url}/data.jsonl?sig={MARK}")
    assert done.returncode == 2 and "download it" in done.stderr and MARK not in done.stderr


def everything_in(folder):
    """Tables are compressed, so they are searched as they read too."""
    for path in Path(folder).rglob("*"):
        if path.is_file() and path.suffix != ".yaml":
            yield f"{path}: {path.read_bytes()}"
        if path.suffix == ".parquet":
            yield f"{path}: {pq.read_table(path).to_pylist()}"
        if path.suffix == ".sqlite":
            yield f"{path}: {list(sqlite3.connect(path).iterdump())}"


def echo(request):
    """It repeats all that it was sent: in an error, or as its reply."""
    seen = json.dumps([request.path, request.headers, request.body])
    return [whole({"error": seen}, 500)] if request.number % 2 else says(f"{seen} VERDICT: PASS")


def planted(url):
    """A different key in every option that takes one."""

    def hiding(name):
        origin = url.replace("//", f"//me:{MARK}-{name}-login1@")
        path = f"/{MARK}{name}0in0the0path/v1" * (name != "proxy")
        return f"{origin}{path}?code={MARK}-{name}%2B1&{MARK}-{name}-bare1"

    body = {
        "api_keys": [f"{MARK}-list1"],
        "auth": {"user": {"value": f"{MARK}-nested1"}, f"{MARK}-name1": True, "pin": PIN},
        "tools": [{"headers": {"X-Team": f"Token {MARK}-tool1"}, "server_url": f"https://h/?c={MARK}-inner1"}],
        "stores": [f"postgres://u:{MARK}-db1@h/db", f"redis://:{MARK}-cache1@h", f"h.example/v1?code={MARK}-base1"],
        "texts": [f"Name=a;AccountKey={MARK}-text1", json.dumps({"api_key": f"{MARK}-json1"})],
        "env": [{"name": "API_KEY", "value": f"{MARK}-env1"}],
        "hf_tokens": [f"{MARK}-hub1"],
        "pass": f"{MARK}-pass1",
    }
    return {
        "url": hiding("url"),
        "api_key": f"{MARK}-flag1",
        "header": f"X-Odd: {MARK}-header1",
        "extra_body": json.dumps(body),
        "proxy": hiding("proxy"),
        "metrics_url": hiding("metrics"),
        "meter": f"prometheus:{hiding('meter')}",
        "judge_url": hiding("judge"),
        "judge_api_key": f"{MARK}-judge1",
    }


def test_every_option_that_takes_a_secret_is_planted():
    in_commands = {"serve", "agent", "check"}  # These are planted where commands are tested.
    assert set(planted("http://h")) | in_commands == {name for name, option in options().items() if option.secrets}


@pytest.mark.parametrize("command", ["run", "agent", "sweep", "capacity", "mlperf", "suite", "watch"])
def test_planted_keys_reach_no_file_and_no_output(mock, command):
    server = mock(echo)
    given = planted(server.url) | {"meter_idle": 0}
    task = {
        "dataset": write_jsonl("q.jsonl", [{"question": f"Q{n}", "answer": "A"} for n in range(4)]),
        "grader": "rubric",
    }
    unjudged = {name: value for name, value in given.items() if "judge" not in name}
    probe = {name: value for name, value in unjudged.items() if "met" not in name}
    Path("suite.yaml").write_text(json.dumps({"systems": {"s": given}, "tasks": {"t": task}}))
    Path("watch.yaml").write_text(json.dumps({"defaults": {"requests": 2}, "endpoints": {"e": probe}}))
    words, flags = {
        "run": ("run", given | task),
        "agent": ("run --task support-agent --subset 2", unjudged),
        "sweep": (f"sweep --grid extra_body.secret={MARK}-grid1,{MARK}-grid2", given | task),
        "capacity": ("capacity --slo e2e.p50<=9s --max-time 1s --requests 4 --duration 0.1s", unjudged),
        "mlperf": (
            f"mlperf run llama3.1-8b --quick --rate 5 --duration 1s --dataset {write_table('n.json', news(4))}",
            probe,
        ),
        "suite": ("suite suite.yaml", {}),
        "watch": ("watch watch.yaml --once", {}),
    }[command]
    done = [
        cli(*words.split(), *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items()), "--out", "out")
    ]
    assert f"{MARK}-list1" in str(server.posts), done
    done += [cli(*later.split()) for later in ("export out", "report out", "resume out", "leaderboard out --out board")]
    texts = [*(each.stdout + each.stderr for each in done), *everything_in(".")]
    assert [(text[:40], leak) for text in texts for leak in re.findall(f"{MARK}.{{20}}|{PIN}", text)] == []


def test_a_key_that_an_older_folder_holds_goes_into_no_new_page(mock):
    manifest = run(mock(), out="old").folder / "manifest.json"
    stored = json.loads(manifest.read_text())
    stored["spec"] |= {"url": f"h?code={MARK}", "extra_body": {"api_keys": [MARK]}}
    manifest.write_text(json.dumps(stored))
    run(mock(), out="new")
    said = [cli(*words.split()).stdout for words in ("report old", "compare old new --out c")]
    assert MARK not in str([said, Path("old/report.html").read_text(), *everything_in("c")])


def test_a_sweep_tells_apart_urls_that_differ_only_in_their_query(mock):
    server = mock()
    done = cli("sweep", "--url", f"{server.url}?zone=a,{server.url}?zone=b", "--requests", 1, "--json")
    assert len(json.loads(done.stdout)["points"]) == 2 and [post.path[-1] for post in server.posts] == ["a", "b"]


def status_for(url, host):
    address = ServerUrl.parse(url)
    with socket.create_connection((address.host, address.port)) as sock:
        sock.sendall(f"GET /metrics HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        return int(sock.makefile("rb").readline().split()[1])


def assert_guarded(url):
    hosts = ("localhost:1", "127.0.0.1", "[::1]:80", "rebound.example.org", "localhost.example.org:80")
    assert [status_for(url, host) for host in hosts] == [200, 200, 200, 403, 403]


@pytest.mark.parametrize("words", [["meter", "serve", "--meter", "command:echo 5"], ["watch", "w.yaml"]])
def test_our_pages_answer_only_their_own_names(mock, words):
    Path("w.yaml").write_text(f"endpoints: {{e: {{url: '{mock().url}'}}}}")
    with subprocess.Popen([COMMAND, *words, "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert_guarded(process.stdout.readline())
        finally:
            process.terminate()


def test_so_do_the_simulator_and_the_truth_server():
    with simulating("") as url, TruthServer() as truth:
        assert_guarded(url)
        assert_guarded(truth.url)


@pytest.mark.parametrize(
    ("host", "allowed"),
    [("10.1.2.3:9410", True), ("gpu7", True), ("gpu7.local", True), ("rebound.example.org", False), ("", False)],
)
def test_a_server_on_every_address_takes_addresses_and_private_names(host, allowed):
    assert host_guard.allows(host, "0.0.0.0") == allowed
    assert host_guard.allows("GPU7.example.org:80", "gpu7.example.org")
