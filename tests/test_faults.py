"""Faults that have been reported against other benchmarks, each with the right value.

Those that concern files and prompts (F10, F30, F31), grading (F32 to F34) and energy (F35) are with those tests.
"""

import json
import resource
import threading
import time

import pytest
from support import cli, findings, logged_so_far, rows, run, wait_until
from support.mock_server import CLOSE, HANG, READ
from support.responses import DONE, END, STREAM_HEAD, chunk, decode, delta, event, stream, usage, whole
from support.timers import AN_HOUR

from infermeter.load import client, driver, worker
from infermeter.wire.blocks import joined

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FINISH = delta(finish="stop")


def only_row(mock, steps, **options):
    result = run(mock(steps), **options)
    [row] = rows(result)
    return row, findings(result.summary)


def once_all_have_come(count):
    return [threading.Barrier(count, timeout=120).wait, *stream()]


def span_ms(row, start="first_token_ns"):
    return (row["last_token_ns"] - row[start]) / 1e6


def test_f01_headers_comments_and_a_role_are_not_a_first_token():
    reads = [STREAM_HEAD, chunk(b": ping\n\n"), delta("", role="assistant"), delta(None), delta("a"), delta("b")]
    reader = decode([*reads, FINISH, usage(3, 2), DONE, END])
    assert (reader.error, reader.reply.stamps) == (None, [5, 6])


def test_f01_a_tool_call_is_a_first_token():
    pieces = [{"id": "c", "function": {"name": "add"}}, *({"function": {"arguments": part}} for part in ("{", "}"))]
    reply = decode([STREAM_HEAD, *(delta(tool_calls=[{"index": 0, **piece}]) for piece in pieces), FINISH, END]).reply
    assert (reply.stamps, reply.first_answer, reply.tool_calls[0].arguments) == ([2, 3, 4], 2, "{}")


def test_f02_reasoning_counts_once_and_is_not_the_answer():
    both = delta(reasoning="hm", reasoning_content="hm")
    reply = decode([STREAM_HEAD, both, delta(reasoning_content="m"), delta("yes", "stop"), DONE, END]).reply
    assert (reply.stamps, reply.first_answer, joined(reply.reasoning)) == ([2, 3, 4], 4, "hmm")


@pytest.mark.parametrize(
    "pieces",
    [
        ["<think>", "hm", "</", "think>", "\n"],
        ["[THINK]", "hm", "[/", "THINK]", "\n"],
        ["<seed:think>", "hm", "</", "seed:think>", "\n"],
        ["<|channel|>analysis", "<|message|>", "hm<|end|>", "<|channel|>final", "<|message|>"],
    ],
)
def test_f02_reasoning_left_in_the_text_is_not_the_answer_and_is_not_hidden(mock, pieces):
    thinking = map(delta, pieces)
    counts = usage(5, 7, completion_tokens_details={"reasoning_tokens": 5})
    row, found = only_row(mock, [STREAM_HEAD, *thinking, READ, 0.01, delta("4"), delta("2", "stop"), counts, END])
    assert row["first_answer_ms"] == pytest.approx(row["chunk_us"][5] / 1000, abs=0.01)
    assert row["tpot_ms"] == pytest.approx(span_ms(row) / (7 - row["first_chunks"])) and "hidden_reasoning" not in found


@pytest.mark.parametrize(
    "counts",
    [usage(5, 103, completion_tokens_details={"reasoning_tokens": 100}), usage(5, 3, total_tokens=108)],
    ids=["in the completion", "only in the total"],
)
def test_f03_hidden_reasoning_is_not_spread_over_the_visible_tokens(mock, counts):
    row, found = only_row(mock, [STREAM_HEAD, delta("a"), READ, 0.01, delta("b"), delta("c", "stop"), counts, END])
    assert (row["output_tokens"], row["reasoning_tokens"]) == (103, 100)
    assert row["tpot_ms"] == pytest.approx(span_ms(row) / 2) and "hidden_reasoning" in found


def test_f04_a_reply_in_one_chunk_has_a_ttft_and_no_tpot(mock):
    counts = {"prompt_tokens": 5, "completion_tokens": 4}
    only = event({"choices": [{"delta": {"content": "a b c d"}, "finish_reason": "stop"}], "usage": counts})
    row, found = only_row(mock, [STREAM_HEAD, 0.05, only, DONE, END])
    assert row["ttft_ms"] >= 50 and (row["tpot_ms"], row["output_tokens"]) == (None, 4) and "bunched_replies" in found


@pytest.mark.parametrize("clock", ["auto", "read"])
@pytest.mark.parametrize("secure", [False, True])
def test_f05_what_trails_the_last_token_is_not_timed(mock, tls, secure, clock):
    steps = [STREAM_HEAD, delta("", role="assistant"), 0.03, delta("a"), READ, 0.03, delta("b"), READ, 0.03]
    [row] = rows(run(mock([*steps, FINISH, usage(5, 2), DONE, END], tls=tls if secure else None), clock=clock))
    assert row["ttft_ms"] >= 30 and row["e2e_ms"] >= 60
    assert row["chunk_us"] == pytest.approx([1000 * row["ttft_ms"], 1000 * row["e2e_ms"]], abs=1)
    assert row["ended_ns"] - row["last_token_ns"] > (30e6 if row["kernel_stamps"] else 0)
    assert row["tpot_ms"] == pytest.approx(row["e2e_ms"] - row["ttft_ms"])


def test_f06_chunks_are_not_taken_for_tokens(mock):
    result = run(mock([STREAM_HEAD, *[delta("a b c d"), READ, 0.01] * 3, FINISH, usage(5, 12), END]))
    [row], summary = rows(result), result.summary
    assert row["tpot_ms"] == pytest.approx(span_ms(row) / 8)
    assert summary["chunk_gap_ms"]["mean"] == pytest.approx(span_ms(row) / 2, abs=0.01)
    assert summary["output_tokens_per_s"] == pytest.approx(12 / summary["duration_s"])
    assert findings(summary)["several_tokens_per_chunk"]["evidence"] == {"tokens_per_chunk": 4}


def test_f07_tokens_come_from_the_best_source_at_hand(mock):
    with_ids = event({"choices": [{"text": "ab", "token_ids": [1, 2, 3], "finish_reason": "stop"}]})
    scripts = [stream(2), [STREAM_HEAD, with_ids, END], stream(2, word=" the red cat", with_usage=False)]
    server = mock(lambda request: scripts[request.number % 3])

    def counts(**options):
        return [(row["token_source"], row["output_tokens"]) for row in rows(run(server, requests=3, **options))]

    assert counts() == [("usage", 2), ("token_ids", 3), (None, None)]
    assert counts(tokenizer=MODEL) == [("usage", 2), ("token_ids", 3), ("tokenizer", 6)]


def test_f08_running_usage_replaces_and_never_adds():
    reply = decode([STREAM_HEAD, usage(7, 1), delta("a"), usage(7, 2), delta("b", "stop"), usage(None, 3), END]).reply
    assert (reply.input_tokens, reply.output_tokens) == (7, 3)


def test_f08_a_count_that_the_chunks_overtook_is_not_trusted(mock):
    row, found = only_row(mock, [STREAM_HEAD, delta("a"), usage(7, 1), *[delta("b")] * 3, FINISH, END])
    assert (row["output_tokens"], row["token_source"]) == (4, "chunks") and "tokens_from_chunks" in found


def test_f09_input_is_the_servers_count_and_a_gap_is_shown(mock):
    row, found = only_row(mock, [STREAM_HEAD, delta("a", "stop"), usage(900, 1), END], input_tokens=200)
    assert (row["input_tokens"], found["input_length"]["evidence"]) == (900, {"asked": 200, "got": 900})


@pytest.mark.parametrize(("got", "short", "long"), [(3, 1, 0), (30, 0, 1)])
def test_f11_a_length_that_was_not_honoured_is_counted_as_it_came(mock, got, short, long):
    row, found = only_row(mock, stream(got), output_tokens=10)
    assert row["output_tokens"] == got and found["output_length"]["severity"] == "warning"
    assert found["output_length"]["evidence"] == {"short": short, "long": long, "asked": 10, "got": got}


def test_f12_a_strict_server_gets_no_extension_and_any_field_can_be_dropped(mock):
    def strict(request):
        return stream() if request.body.keys() == {"model", "messages", "stream", "max_tokens"} else [whole({}, 422)]

    flags = ["run", "--url", mock(strict).url, "--requests", 2]
    assert cli(*flags).returncode == 1
    assert cli(*flags, "--extra-body", '{"stream_options": null}').returncode == 0


def test_f13_comments_pings_and_empty_events_are_skipped():
    noise = [chunk(line) for line in (b": PROCESSING\n\n", b":\n\n", b"data:\n\n", b"event: ping\ndata: 1\n\n")]
    reader = decode([STREAM_HEAD, *noise, delta("a"), *noise, FINISH, END])
    assert (reader.error, reader.reply.stamps) == (None, [6])


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("field", [b"data: ", b"data:"])
def test_f14_every_spelling_of_an_event(newline, field):
    lines = [b"\xef\xbb\xbfid: 1", b"retry: 5", field + b'{"choices":', field + b'[{"text":"a"}]}', b"", b""]
    reader = decode([STREAM_HEAD, chunk(newline.join(lines)), FINISH, END])
    assert (reader.error, reader.reply.text) == (None, ["a"])


def test_f15_a_reply_read_byte_by_byte_keeps_its_characters_and_spaces():
    response = b"".join([STREAM_HEAD, event('{"choices":[{"text":" é🙂 "}]}'.encode()), delta(" "), FINISH, END])
    assert joined(decode([bytes([byte]) for byte in response]).reply.text) == " é🙂  "


@pytest.mark.parametrize("mark", ["\u2028", "\u2029", "\x85"])
def test_f16_a_unicode_line_break_ends_no_line(mark):
    in_sse = event(f'{{"choices":[{{"text":"a{mark}b","finish_reason":"stop"}}]}}'.encode())
    in_lines = chunk(f'{{"message":{{"content":"a{mark}b"}},"done":true}}\n'.encode())
    for api, said in (("chat", in_sse), ("ollama", in_lines)):
        assert decode([STREAM_HEAD, said, END], api=api).reply.text == [f"a{mark}b"]


@pytest.mark.parametrize(("megabytes", "error"), [(20, None), (33, "too_large")])
@pytest.mark.parametrize(
    ("api", "start", "end"),
    [
        ("chat", b'data: {"choices":[{"finish_reason":"stop","text":"', b'"}]}\n\n'),
        ("ollama", b'{"done":true,"message":{"content":"', b'"}}\n'),
    ],
)
def test_f17_a_long_line_passes_up_to_the_stated_limit(api, start, end, megabytes, error):
    reader = decode([STREAM_HEAD, chunk(start), *[chunk(b"x" * 2**16)] * 16 * megabytes, chunk(end), END], api=api)
    assert (reader.error and reader.error.kind) == error
    assert error or len(reader.reply.text[0]) == megabytes * 2**20


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ([event({"error": {"message": "oom"}}), DONE, END], "server_error"),
        ([event({"choices": [], "x_groq": {"error": "over capacity"}}), DONE, END], "server_error"),
        ([DONE, END], "cut_off"),
        ([CLOSE], "cut_off"),
    ],
)
def test_f18_a_stream_that_does_not_finish_properly_is_a_failure(mock, ending, error):
    summary = run(mock([STREAM_HEAD, delta("a"), *ending])).summary
    assert (summary["errors"], summary["output_tokens"]) == ({error: 1}, 0) and "ttft_ms" not in summary


def test_f19_an_error_or_nothing_in_a_200_fails_and_an_empty_reply_is_its_own_outcome(mock):
    scripts = [[whole({"error": "quota"})], [whole(b"<p>Log in</p>")], [STREAM_HEAD, FINISH, usage(5, 0), END]]
    result = run(mock(lambda request: scripts[request.number]), requests=3)
    error, page, empty = rows(result)
    assert (error["error_message"], page["error"]) == ("quota", "malformed") and "Log in" in page["error_message"]
    assert (empty["error"], empty["ttft_ms"]) == ("empty", None) and "empty_replies" in findings(result.summary)


@pytest.mark.parametrize("load", [{"concurrency": 150}, {"offline": True}, {"rate": 2000}])
def test_f20_no_hidden_limit_on_connections(mock, load):
    summary = run(mock(once_all_have_come(150)), requests=150, **load).summary
    assert summary["requests"]["ok"] == summary["concurrency"]["max"] == 150


def test_f21_a_stalled_server_does_not_slow_the_arrivals(mock):
    records = rows(run(mock(once_all_have_come(10)), rate=50, arrivals="constant", requests=10))
    assert [row["due_ns"] for row in records] == [place * 20_000_000 for place in range(10)]
    assert records[-1]["sent_ns"] < records[0]["first_token_ns"]
    assert all(row["ttft_from_due_ms"] == pytest.approx(row["ttft_ms"] + row["send_lag_ms"]) for row in records)


def test_f22_a_client_that_falls_behind_says_so(mock, monkeypatch):
    monkeypatch.setattr(worker.Worker, "sent", lambda self, record: time.sleep(0.02))
    summary = run(mock(), rate=1000, requests=30).summary
    assert "client_behind" in findings(summary) and summary["ttft_from_due_ms"]["max"] > 500


def test_f23_a_slow_handshake_is_recorded_and_is_not_in_ttft(mock, tls, monkeypatch):
    monkeypatch.setattr(driver, "_FILL_POOL_WITHIN_S", 120)
    tls.sni_callback = lambda *_: (time.sleep(0.1), shaken.append(time.monotonic()))[0]
    server, shaken = mock(tls=tls), []
    first, *others = rows(run(server, requests=3))
    assert first["connect_ns"] >= 0.1e9 and [row["connect_ns"] for row in others] == [None, None]
    assert len({post.connection for post in server.posts}) == 1
    # The second request reached the server after the first token had reached us.
    assert first["ttft_ms"] / 1000 < server.posts[1].at - shaken[-1] and not first["connect_wait_ns"]


def test_f24_the_open_file_limit_is_raised_kept_to_or_named(mock):
    def limited(soft, hard, server, *flags):
        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

        return cli("run", "--url", server.url, "--requests", 150, *flags, preexec_fn=limit)

    assert limited(100, 400, mock(), "--concurrency", 150).returncode == 0
    assert "ulimit -Hn" in limited(100, 100, mock(), "--concurrency", 150).stderr
    summary = json.loads(limited(100, 100, mock(), "--offline", "--json").stdout)
    assert summary["requests"]["ok"] == 150 and findings(summary)["offline_limit"]["evidence"] == {"limit": 36}
    until_all_have_tried = [lambda: wait_until(lambda: logged_so_far("full")[1] > 10), *stream()]
    said = limited(100, 100, mock(until_all_have_tried), "--rate", 1000, "--out", "full").stdout
    assert said.startswith("FAIL: This machine ran out of sockets") and "client_limit" in said


def test_f25_a_stale_connection_is_retried_once_and_then_no_longer_trusted(mock, monkeypatch):
    # Only a close that comes within the lead counts as stale.
    monkeypatch.setattr(
        driver, "ClientSession", lambda *args, **own: client.ClientSession(*args, **own | {"lead_ns": 10**12})
    )
    used = set()

    def closes_on_second_use(request):
        steps = [CLOSE] if request.connection in used else stream()
        used.add(request.connection)
        return steps

    result = run(mock(closes_on_second_use), requests=10)
    assert result.summary["requests"]["ok"] == 10 and "requests_resent" in findings(result.summary)
    assert 1 <= sum(row["resent"] for row in rows(result)) <= 3


def test_f26_nothing_is_retried_unasked_and_no_error_is_blank(mock, timers):
    server = mock(lambda request: [[whole(b"", 429, b"Retry-After: 0\r\n")], [timers.run_out, HANG]][request.number])
    errors = [(row["error"], row["error_message"]) for row in rows(run(server, requests=2, timeout=AN_HOUR))]
    assert errors == [("http_429", "(an empty body)"), ("timeout", "no end of the reply within 3600 s")]
    assert len(server.posts) == 2


def test_f27_the_environments_proxy_is_not_used_and_a_buffered_stream_is_flagged(mock, monkeypatch):
    proxy = mock()
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    # A reply that is read late may have come at any pace.
    monkeypatch.setattr("infermeter.wire.reactor.Reactor._late_before", lambda *_: 0)
    _, found = only_row(mock, [0.05, b"".join(stream(20))], output_tokens=20)
    assert not proxy.gets + proxy.posts and "bunched_replies" in found


def test_f28_prompts_start_differently_in_the_warm_up_and_in_each_run_and_cache_hits_are_shown(mock):
    counts = usage(200, 1, prompt_tokens_details={"cached_tokens": 150})
    server = mock([STREAM_HEAD, delta("a", "stop"), counts, END])
    summary, _ = (run(server, requests=5, warmup=2).summary for _ in range(2))
    assert len({request.body["messages"][0]["content"][:24] for request in server.posts}) == 14
    assert summary["cached_share"] == 0.75 and findings(summary)["cache_hits"]["severity"] == "warning"


def test_f29_a_request_cut_off_at_the_edge_gives_its_tokens_and_no_latency(mock, timers):
    unfinished = [STREAM_HEAD, delta("a"), delta("b"), READ, timers.run_out, HANG]
    summary = run(mock(lambda request: unfinished if request.number else stream()), duration=AN_HOUR, drain=0).summary
    assert summary["requests"] == {"sent": 2, "ok": 1, "failed": 0, "cancelled": 1}
    assert summary["output_tokens_per_s"] == pytest.approx(6 / summary["duration_s"])
    assert summary["e2e_ms"]["max"] == summary["e2e_ms"]["mean"]
