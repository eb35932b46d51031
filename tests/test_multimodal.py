"""Images and speech: in users' files, and in the suites."""

import base64
import email
import io
import json
import random
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import ROOT, cli, findings, run, solvers, write_jsonl
from support.answering import graded_run, marks, outcomes, says, scores
from support.responses import whole

import infermeter
from infermeter import InfermeterError
from infermeter.store.folder import RunFolder
from infermeter.tasks.stress import StressLevel
from infermeter.tasks.suites.phrases import phrasings
from infermeter.tasks.suites.speech import sound, transcribe
from infermeter.tasks.suites.speech.words import errors, words
from infermeter.tasks.suites.vision import scenes
from infermeter.telemetry import memory


@pytest.fixture
def transcriber():
    """Starts a server that gives `hear(clip)`. The standard library reads the forms, which it keeps."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            form = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
            fields = {p.get_param("name", header="content-disposition"): p for p in form.get_payload()}
            server.forms.append({name: part.get_payload(decode=True) for name, part in fields.items()})
            assert self.path == "/v1/audio/transcriptions" and fields["file"].get_filename().startswith("clip.")
            reply = server.hear(server.forms[-1]["file"])
            self.wfile.write(
                reply if isinstance(reply, bytes) else whole({"text": reply}, 200, b"Connection: close\r\n")
            )

        def log_message(self, *_):
            pass

    def start(hear, **options):
        server.hear, server.forms = hear, []
        url = f"127.0.0.1:{server.server_port}"
        return infermeter.run(url=url, model="ears", task="transcribe", quiet=True, **options), server.forms

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield start
        server.shutdown()


def png(colour):
    Image.new("RGB", (4, 4), colour).save(stored := io.BytesIO(), "png")
    return stored.getvalue()


def seen(message):
    """Each part's text, colour or format."""
    return [
        part.get("text")
        or part.get("input_audio", {}).get("format")
        or solvers.image_in(part["image_url"]).getpixel((0, 0))
        for part in message["content"]
    ]


RED, BLUE = (255, 0, 0), (0, 0, 255)
CLIP = sound.as_wav(np.ones(8000))


@pytest.fixture
def files():
    Path("data").mkdir()
    for name, data in {"red.png": png(RED), "blue.png": png(BLUE), "hum.wav": CLIP, "notes.png": b"private"}.items():
        Path("data", name).write_bytes(data)


def test_media_in_columns_and_messages_reach_the_server_in_their_places(mock, files):
    inline = base64.b64encode(png(BLUE)).decode()
    rows = [
        {"prompt": "Is <image 2> like <image 1>?", "images": ["red.png", "blue.png"]},
        {"prompt": "Both?", "image": inline, "audio": "hum.wav"},
        {"prompt": "No picture", "image": None},
    ]
    run(server := mock(), dataset=write_jsonl("data/a.jsonl", rows))
    first, second, third = (post.body["messages"][0] for post in server.posts)
    assert (seen(first), seen(second)) == (["Is ", BLUE, " like ", RED, "?"], ["wav", BLUE, "Both?"])
    assert base64.b64decode(second["content"][0]["input_audio"]["data"]) == CLIP and third["content"] == "No picture"

    turns = [("human", "<image>\nThis?"), ("gpt", "Red."), ("human", "And <image>?"), ("gpt", "Blue.")]
    own = [{"type": "image_url", "image_url": {"url": "red.png", "detail": "low"}}, {"type": "image"}]
    rows = [
        {"conversations": [{"from": who, "value": text} for who, text in turns], "images": ["red.png", "blue.png"]},
        {"conversations": [{"role": "user", "content": own}], "image": "blue.png"},
    ]
    run(server := mock(), dataset=write_jsonl("data/b.jsonl", rows))
    chat, [parts] = (post.body["messages"] for post in server.posts[1:])
    assert (seen(chat[0]), seen(chat[2]), seen(parts)) == ([RED, "\nThis?"], ["And ", BLUE, "?"], [RED, BLUE])
    assert parts["content"][0]["image_url"]["detail"] == "low"


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"image": "gone.png"}, {}, "line 1: 'image' names 'data/gone.png', which is not a file"),
        ({"image": "notes.png"}, {}, "no image format"),
        ({"image_path": 7}, {}, "must be a path"),
        ({"image": "scan.tiff"}, {}, "is not a file"),
        ({"prompt": "What is <image>?", "image": "gone"}, {}, "is not a file"),
        ({"audio": "red.png"}, {}, "no audio format"),
        ({"audio": "hum.wav"}, {"api": "ollama"}, "audio, which the ollama route cannot take"),
        ({"image": "red.png"}, {"api": "completions"}, "completions route cannot take"),
        ({}, {"api": "transcriptions"}, "takes only recordings"),
    ],
)
def test_media_that_cannot_be_sent_stop_the_run_before_any_load(row, options, message, mock, files):
    with pytest.raises(InfermeterError, match=message):
        run(server := mock(), dataset=write_jsonl("data/a.jsonl", [{"prompt": "What?"} | row]), **options)
    assert server.posts == []


def test_a_column_that_only_has_the_name_of_media_is_not_sent(mock, files):
    others = ["ubuntu:22.04", "[removed]", "A red barn. " * 500, 7, False, {"width": 4}, []]
    shutil.copy("data/red.png", "data/bare")
    rows = [{"prompt": "What?", "image": value} for value in [*others, "bare", "['red.png']"]]
    run(server := mock(), dataset=write_jsonl("data/a.jsonl", rows))
    *texts, bare, listed = (post.body["messages"][0] for post in server.posts)
    assert [text["content"] for text in texts] == ["What?"] * 7 and seen(bare) == seen(listed) == [RED, "What?"]


def test_an_own_task_has_its_images_and_is_graded_again_without_them(mock, files):
    data = write_jsonl("data/a.jsonl", [{"question": "Colour of <image>?", "image": "red.png", "answer": "red"}])
    result = graded_run(server := mock(says("It is red.")), dataset=data, grader="exact")
    assert seen(server.posts[0].body["messages"][0]) == ["Colour of ", RED, "?"] and outcomes(result) == ["wrong"]
    shutil.rmtree("data")
    assert cli("score", result.folder, "--grader", "contains").returncode == 0 and outcomes(result) == ["passed"]


def test_mmmus_format_is_sent_and_graded(mock):
    def row(options, answer, second=None):
        images = {
            "image_1": {"bytes": png(RED), "path": "1.png"},
            "image_2": second and {"bytes": second, "path": None},
        }
        about = {"id": "validation_Art_Theory_1", "question": "See <image 1>.", "question_type": "open"}
        return about | {"options": options, "answer": answer} | images

    rows = [row("['<image 2>', \"it's 4\"]", "B", png(BLUE)), row("[]", "['24/7', '3.429']"), row("[]", "Tampa")]
    pq.write_table(pa.Table.from_pylist(rows), "mmmu.parquet")
    replies = ["The answer is (B).", "Answer: 3.429", "Answer: Miami"]
    result = graded_run(server := mock(lambda post: says(replies[post.number])), task="mmmu", dataset="mmmu.parquet")
    assert outcomes(result) == ["passed", "passed", "wrong"] and scores(result)[0]["category"] == "Art Theory"
    run(plain := mock(), dataset="mmmu.parquet")
    assert seen(plain.posts[0].body["messages"][0]) == ["See ", RED, ".\nA. ", BLUE, "\nB. it's 4"]
    assert seen(server.posts[0].body["messages"][0])[:4] == ["See ", RED, ".\nA. ", BLUE]


def looking(request):
    return says(solvers.look(request.body))


def test_a_solver_that_reads_the_pixels_passes_visual_qa(mock):
    result = graded_run(server := mock(looking), task="visual-qa", subset=12, stress="distractors:0,4", warmup=1)
    assert outcomes(result) == ["passed"] * 24 and len(result.summary["quality"]["categories"]) == 12
    assert server.posts[0].body not in [post.body for post in server.posts[1:]]


@pytest.mark.parametrize("kind", scenes.SCENES)
def test_every_form_of_a_picture_can_be_read(kind):
    for number in range(12):
        image, (query, *_) = scenes.picture(kind, 1 + number % 2, StressLevel(), random.Random(number))
        question = {"text": phrasings(query.phrase, "en", **query.slots)[0]}
        read = solvers.look({"messages": [{"role": "user", "content": [image, question]}]})
        assert abs(int(read) - query.answer) <= query.tolerance


def test_idle_and_random_replies_score_near_nothing():
    generator = random.Random(0)
    guesses = [(place, str(generator.randint(1, 20))) for place in range(24) for _ in range(20)]
    passes = [score.passed for score in marks([(0, "No idea."), *guesses], task="visual-qa", subset=24)]
    assert not passes[0] and sum(passes) / len(passes) < 0.05
    guesses = [(place % 3, "\x1e".join(str(generator.randint(1, 20)) for _ in range(4))) for place in range(60)]
    graded = marks([(0, "\x1e\x1e\x1e"), *guesses], task="device-assistant", subset=3)
    assert not any(score.passed for score in graded) and np.mean([score.score for score in graded]) < 0.05


def test_a_suite_too_large_to_hold_is_refused_at_once():
    with pytest.raises(InfermeterError, match="over 2 GiB of memory"):
        marks([], task="visual-qa", subset=100_000, stress="dim:1")


def test_images_dim_and_prompts_grow_by_level(mock):
    graded_run(server := mock(says("1")), task="visual-qa", subset=1, stress="dim")
    light = [np.mean(solvers.image_in(solvers.parts_of(post.body, "image_url")[0])) for post in server.posts]
    assert np.array(light) / light[0] == pytest.approx([1, 0.5, 0.25, 0.12, 0.06], abs=0.01)
    graded_run(server := mock(says("1")), task="visual-qa", subset=1, stress="context:0,2")
    plain, padded = (solvers.parts_of(post.body, "text")[0] for post in server.posts)
    assert padded.endswith(plain) and 1700 < len(padded.split()) < 2048


@pytest.mark.parametrize("spoken", [False, True])
@pytest.mark.needs("espeak-ng")
def test_the_device_assistant_is_judged_within_its_budgets(spoken, mock):
    budgets = {"slo": "e2e.p10<=60s,mean_watts<=15", "meter": "estimate:20", "max_memory": "1TB"}
    count = 1 if spoken else 3
    summary = graded_run(
        server := mock(looking), task="device-assistant", subset=count, spoken=spoken, **budgets
    ).summary
    assert (summary["quality"]["passed"], summary["requests"]["ok"]) == (count, 4 * count)
    assert len(solvers.parts_of(server.posts[3].body, "image_url")) == 3
    assert ("first picture" in " ".join(solvers.parts_of(server.posts[3].body, "text"))) != spoken
    checks = {check["metric"]: check["result"] for check in summary["verdict"]["checks"]}
    assert checks == {"e2e": "pass", "mean_watts": "fail", "peak_memory": "pass"}


def test_every_turn_of_a_conversation_counts(mock):
    def slips_once(request):
        return says("<think>7</think>0" if request.number == 1 else f"<think>7</think>{solvers.look(request.body)}")

    result = graded_run(mock(slips_once), task="device-assistant", subset=2)
    assert [(score["score"], score["passed"]) for score in scores(result)] == [(0.75, False), (1, True)]
    assert json.loads(cli("score", result.folder, "--json").stdout)["quality"] == result.summary["quality"]
    with pytest.raises(InfermeterError, match="has one user"):
        graded_run(mock(), task="device-assistant", concurrency=2)


_HUNGRY_SERVER = """
import sys
sys.path.insert(0, sys.argv[1])
from support.mock_server import MockServer, ordinary
print(MockServer(lambda request: b"x" * 300_000_000 and ordinary(request)).url, flush=True)
sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_brief_peak_of_the_servers_memory_fails_its_budget():
    command = [sys.executable, "-c", _HUNGRY_SERVER, ROOT / "tests"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        result = run(server.stdout.readline().strip(), max_memory="300MB")
    assert 300e6 < result.summary["memory"]["peak_bytes"] < 500e6 and result.summary["verdict"]["result"] == "fail"

    stored = memory.path_in(RunFolder(result.folder))
    shutil.copy(ROOT / "tests/fixtures/v1-memory.json", stored)
    summary = json.loads(cli("report", result.folder, "--json").stdout)
    assert summary["verdict"]["result"] == "unproven" and "memory_partial" in findings(summary)
    stored.unlink()
    summary = json.loads(cli("report", result.folder, "--json").stdout)
    assert summary["verdict"]["result"] == "unproven" and "memory" not in summary


@pytest.mark.needs("espeak-ng")
def test_a_solver_that_matches_the_waveform_transcribes_everything(transcriber):
    phrases, generator = [phrase for group in transcribe.PHRASES for phrase in group], random.Random(0)
    result, forms = transcriber(
        lambda clip: solvers.listen(clip, phrases).upper(), subset=3, extra_body={"language": "en"}
    )
    assert outcomes(result) == ["passed"] * 3 and result.summary["transcription"]["errors"] == 0
    assert forms[0] | {"file": None} == {"model": b"ears", "temperature": b"0", "language": b"en", "file": None}
    assert "tokens_unknown" not in findings(result.summary) and "ttft_ms" not in result.summary
    idle, _ = transcriber(lambda clip: "", subset=3)
    assert outcomes(idle) == ["unparsed"] * 3 and idle.summary["transcription"]["word_error_rate"]["value"] == 1
    guesses = [(place % 3, " ".join(map(generator.choice, transcribe.PHRASES))) for place in range(60)]
    assert not any(score.passed for score in marks(guesses, task="transcribe", subset=3))


def test_recordings_get_a_word_error_rate_and_a_real_time_factor(transcriber, shared):
    data = shared / "data/speech/transcripts.jsonl"
    said = {(data.parent / row["file"]).read_bytes(): row["text"] for row in map(json.loads, data.open())}

    def hear(clip):
        text = said[clip].replace("mister", "Mr.").replace("ill disposed", "ill-disposed,").replace("more a ", "more ")
        return whole({"error": "busy"}, 500, b"Connection: close\r\n") if text.startswith("he might") else text

    result, _ = transcriber(hear, dataset=data)
    figures, answered = result.summary["transcription"], result.requests().to_pylist()[:4]
    assert (figures["words"], figures["errors"], figures["word_error_rate"]["value"]) == (71, 9, pytest.approx(9 / 71))
    assert figures["audio_s"] == pytest.approx(24.73 - 3.29, abs=0.01)
    waited_s = sum(row["ended_ns"] - row["sent_ns"] for row in answered) / 1e9
    assert figures["real_time_factor"] == pytest.approx(waited_s / figures["audio_s"])
    each_s = figures["audio_s"] / result.summary["requests"]["ok"]
    assert figures["audio_s_per_s"] == pytest.approx(each_s * result.summary["requests_per_s"])
    result, forms = transcriber(lambda clip: said.get(clip, "hiss"), dataset=data, subset=1, stress="noise")
    clean, *noisy = (sound.read_wav(form["file"])[0] for form in forms)
    decibels = [-10 * np.log10(1 / np.corrcoef(clean, each)[0, 1] ** 2 - 1) for each in noisy]
    assert decibels == pytest.approx([20, 10, 5, 0], abs=0.2)
    assert [row["word_error_rate"]["value"] for row in result.summary["transcription"]["levels"]] == [0, 1, 1, 1, 1]


def test_the_word_error_rate_reads_numbers_as_the_grader_does(transcriber):
    Path("a.wav").write_bytes(sound.as_wav(np.zeros(sound.RATE)))
    data = write_jsonl("a.jsonl", [{"file": "a.wav", "text": "我有二十五个苹果"}])
    summary = transcriber(lambda clip: "我有25个苹果", dataset=data)[0].summary
    assert (summary["transcription"]["errors"], summary["quality"]["metrics"]["word_accuracy"]["value"]) == (0, 1)


@pytest.mark.parametrize(
    ("limit", "result"),
    [
        ("word_error_rate<=90%", "pass"),
        ("word_error_rate<=51%", "unproven"),
        ("word_error_rate<=40%", "fail"),
        ("real_time_factor<=99", "pass"),
    ],
)
def test_the_figures_of_a_transcription_can_be_limited(transcriber, limit, result):
    Path("a.wav").write_bytes(sound.as_wav(np.zeros(sound.RATE)))
    data = write_jsonl("a.jsonl", [{"file": "a.wav", "text": "yes" if n % 2 else "no"} for n in range(20)])
    assert transcriber(lambda clip: "yes", dataset=data, slo=limit)[0].summary["verdict"]["result"] == result


def test_a_clip_of_unknown_length_has_no_real_time_factor(transcriber):
    Path("a.mp3").write_bytes(b"ID3" + bytes(99))
    data = write_jsonl("a.jsonl", [{"audio": "a.mp3", "text": "yes"}])
    summary = transcriber(lambda clip: "oh yes I do", dataset=data)[0].summary
    assert summary["transcription"]["word_error_rate"]["value"] == 3 and "audio_length_unknown" in findings(summary)
    assert "real_time_factor" not in summary["transcription"]
    with pytest.raises(InfermeterError, match="line 1: --stress noise needs 16-bit PCM"):
        transcriber(None, dataset=data, stress="noise")
    flac = b"fLaC" + bytes(14) + (44_100 << 44 | 1 << 41 | 15 << 36 | 66_150).to_bytes(8)
    assert (sound.duration_s(flac, "flac"), sound.duration_s(CLIP, "wav")) == (1.5, 0.5)


def test_a_real_servers_transcript_is_read_and_its_stream_is_not_taken_for_one(transcriber, shared):
    Path("a.wav").write_bytes(CLIP)
    data = write_jsonl("a.jsonl", [{"file": "a.wav", "text": "ten of clubs"}])
    for name, outcome in (("transcription", "passed"), ("transcription-stream", "failed")):
        response = (shared / f"captures/transformers/{name}.response.http").read_bytes()
        assert outcomes(transcriber(lambda clip, response=response: response, dataset=data)[0]) == [outcome]


def test_words_are_compared_without_their_spelling():
    spelt = "mister o'neil paid one thousand two hundred five or twenty one percent 東 京 नमस्ते"
    assert words("“Mr. O\u2019Neil” paid 1,205—or 21%! 東京 नमस्ते") == spelt.split()


@given(*[st.text("abc", max_size=6)] * 2)
def test_word_errors_are_the_edit_distance(said, heard):
    def distance(a, b):
        if not (a and b):
            return len(a + b)
        return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))

    assert errors(said, heard) == distance(said, heard)


@pytest.mark.engine
def test_the_engine_is_given_its_projector():
    Path("broken.gguf").write_bytes(b"GGUF" + bytes(64))
    with pytest.raises(InfermeterError, match=r"with the projector broken\.gguf"):
        infermeter.run(engine="HuggingFaceTB/SmolLM2-135M-Instruct", mmproj="broken.gguf", threads=1, quiet=True)


def test_a_synthesiser_that_fails_is_named(monkeypatch, tmp_path):
    (program := tmp_path / "espeak-ng").write_text("#!/bin/sh\nexit 3\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InfermeterError, match=r"could not speak with the voice en-us: .* exit status 3"):
        sound.spoken("never spoken", 0)
