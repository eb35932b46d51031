"""capacity --grid: the race on a virtual clock, and the command against servers that it starts."""

import contextlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import cli, findings, write_jsonl
from support.deciding import decided
from support.launched import command, starts
from support.pages import PHONE, clashes, fits
from support.processes import is_gone
from support.responses import stream

import infermeter
from infermeter.spec import Spec
from infermeter.spec.slo import parse_slo
from infermeter.studies.capacity import search as searching
from infermeter.studies.capacity.backlog import Backlog
from infermeter.studies.capacity.prober import Prober
from infermeter.studies.capacity.reading import ProbeResult
from infermeter.studies.capacity.search import Goal, Search
from infermeter.studies.tuning.grid import read_grid
from infermeter.studies.tuning.race import Contender, is_beaten, leader, may_be_far_ahead, race

SLO = parse_slo("ttft.p90<=1s")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


class Planted(Contender):
    """Every request is quick up to its capacity, and slow above it."""

    def __init__(self, capacity, clock, *, share=1.0, floor="pass", gpus=1, margin=0.0, open_loop=True, crashes=False):
        self.capacity, self.clock, self.share, self.floor, self.gpus = capacity, clock, share, floor, gpus
        self.margin, self.crashes, self.starts, self.requests = margin, crashes, 0, 0
        super().__init__(goal := Goal(SLO, open_loop), Search(self.probe, goal, clock, print).result("stopped"))

    def probe(self, trial):
        is_over, count = trial.load > self.capacity, trial.requests
        seconds = count / trial.load * (1 if trial.open_loop else 0.1)
        self.clock.now, self.requests = self.clock.now + seconds, self.requests + count
        verdict = "fail" if is_over else "pass" if count >= 44 else "unproven"
        ratios = {SLO[0]: np.full(count, 2.0 if is_over else 0.2)}
        return ProbeResult(trial, count, seconds, 0.1, verdict, ratios, Backlog("level", firm=True), 1, 0.3, False)

    def visit(self, search_s, deadline, watch):
        search = Search(self.probe, replace(self.goal, max_time_s=search_s), self.clock, watch)
        search.take_up(self.search.readings)
        self.search, self.pass_share, self.starts = search.run(), self.share, self.starts + 1

    @property
    def is_out(self):
        return (self.starts and self.floor == "fail") or (self.crashes and self.starts > 1)

    @property
    def is_sound(self):
        return self.starts and self.floor == "pass" and not self.is_out

    def divisor(self, bracket):
        return self.gpus

    def share_margin(self, other):
        return self.margin


def raced(*each, max_time_s=None, drops=True):
    clock = Clock()
    entrants = [Planted(capacity, clock, **more) for capacity, more in each]
    race(entrants, max_time_s, drops=drops, clock=clock)
    return entrants


@pytest.mark.parametrize("open_loop", [True, False])
def test_only_the_best_that_meets_the_floor_is_searched_in_full(open_loop):
    kind = {"open_loop": open_loop}
    slow, best, spoilt = entrants = raced((30, kind), (100, kind), (300, kind | {"floor": "fail"}))
    assert leader(entrants) is best and best.is_searched and best.search.bracket.ends()[0].load <= 100
    assert is_beaten(slow, entrants) and not slow.is_searched and spoilt.starts == 1


def test_without_dropping_each_is_searched():
    assert all(own.is_searched for own in raced((30, {}), (100, {}), drops=False))


@pytest.mark.parametrize("handicap", [{"share": 0.4}, {"gpus": 4}, {"floor": "unproven"}, {"crashes": True}])
def test_a_faster_one_need_not_win(handicap):
    entrants = raced((200, handicap), (100, {}))
    assert leader(entrants) is entrants[1] and entrants[1].is_searched


@pytest.mark.parametrize("rival", [(101, {}), (100, {"share": 0.85, "margin": 0.2})])
def test_a_gap_within_the_doubt_beats_nobody(rival):
    entrants = raced((100, {"margin": 0.2 * bool(rival[1])}), rival)
    assert not any(is_beaten(own, entrants) for own in entrants) and all(own.is_searched for own in entrants)


@pytest.mark.parametrize(("max_time_s", "is_open"), [(20, True), (None, False)])
def test_searches_that_were_cut_short_are_no_tie(max_time_s, is_open):
    entrants = raced((30, {}), (30, {}), max_time_s=max_time_s)
    [other] = [own for own in entrants if own is not leader(entrants)]
    assert not is_beaten(other, entrants) and may_be_far_ahead(other, leader(entrants)) == is_open


def test_the_budget_is_kept_and_shared():
    entrants = raced((30, {}), (60, {}), (100, {}), max_time_s=60)
    assert entrants[0].clock.now <= 60 and all(own.requests for own in entrants) and leader(entrants) is entrants[2]


HOSTILE = "</script><b>x"
TUNE = (
    "capacity", "--serve", command("--wrong {wrong} --note={note} --api-key s3cret-key"), "--grid", f"note={HOSTILE}",
    "--dataset", "questions.jsonl", "--grader", "exact", "--min-score", "50%", "--slo", "e2e.p50<=600s",
    "--search", "concurrency", "--max-load", 1, "--gpus", 2, "--price", "hourly=3.6", "--out", "tuned",
)  # fmt: skip


@contextlib.contextmanager
def in_short_probes(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("INFERMETER_SYSFS", str(folder / "no-sensors"))
        patch.setattr(searching, "_SCOUT_S", 0)
        patch.setattr(searching, "_DECIDING_S", 0)
        yield


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """One configuration passes every question, one misses the floor, and one does not start."""
    with in_short_probes(folder := tmp_path_factory.mktemp("tuning")):
        write_jsonl("questions.jsonl", [{"prompt": f"Repeat {n}", "answer": str(n)} for n in range(20)])
        return folder, cli(*TUNE, "--grid", "wrong=x,16,0")


@pytest.fixture
def again(first, tmp_path):
    shutil.copytree(first[0], tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("report.html"))
    with in_short_probes(tmp_path):
        yield


def test_it_names_the_configuration_to_ship(first):
    folder, done = first
    summary = json.loads((folder / "tuned/summary.json").read_text())
    best, launch = summary["best"], command(f"--wrong 0 '--note={HOSTILE}' --api-key REDACTED")
    assert (done.returncode, summary["result"], done.stdout.splitlines()[-1]) == (0, "pass", f"Launch {launch}")
    assert (best["settings"], best["command"]) == ({"note": HOSTILE, "wrong": "0"}, launch)
    assert best["capacity"] == {"passing": 1} and best["pass_share"] == 1
    assert best["passed_per_s_per_gpu"] == pytest.approx(best["passed_per_s"] / 2)
    assert best["passed_per_usd"] == pytest.approx(best["passed_per_s"] * 1000)
    assert [own["standing"] for own in summary["configurations"]] == ["winner", "out", "failed"]
    assert "20.00% (minimum 50.00%)" in summary["configurations"][1]["why"]
    assert "invalid int value" in findings(summary)["configuration_failed"]["message"]
    assert not any(b"s3cret" in path.read_bytes() for path in (folder / "tuned").rglob("*") if path.is_file())


def test_resuming_starts_only_what_is_new_and_an_unproven_floor_does_not_win(again):
    before = len(starts())
    summary = json.loads(cli(*TUNE, "--grid", "wrong=16,0,9", "--json").stdout)
    assert [own["arguments"][1] for own in starts()[before:]] == ["9"]
    assert all(is_gone(own["pids"][0]) for own in starts()[before:])
    standings = {own["settings"]["wrong"]: own["standing"] for own in summary["configurations"]}
    assert standings == {"0": "winner", "9": "unproven", "16": "out"}


def test_a_tuning_is_listed_plotted_and_compared_by_its_configurations(again):
    [row] = decided("list")["runs"]
    assert (row["kind"], row["figures"]["capacity"], row["figures"]["quality.score"]) == ("tuning", 1, 1)
    curves = decided("plot", "tuned")["curves"]
    assert [own["name"] for own in curves] == [f"m (note={HOSTILE} wrong={n})" for n in ("0", "16, under the floor")]
    assert [{p["figures"]["quality.accuracy"]["value"] for p in own["points"]} for own in curves] == [{1}, {0.2}]
    assert decided("compare", "tuned", "tuned")["a"]["capacity"] == {"passing": 1}
    assert "with this --out" in cli("resume", "tuned").stderr
    Path("tuned/summary.json").unlink()
    assert [(own["kind"], own["result"]) for own in decided("list", "tuned")["runs"]] == [("tuning", "unfinished")]


def test_a_tuning_from_python(tmp_path):
    with in_short_probes(tmp_path):
        options = {
            "slo": "e2e.p50<=600s",
            "search": "concurrency",
            "max_load": 1,
            "input_tokens": 8,
            "output_tokens": 1,
            "quiet": True,
        }
        done = infermeter.capacity(serve=command("--wrong {n} {cfg}"), grid={"n": [0], "cfg": [{"a": 1}]}, **options)
    assert done.summary["best"]["settings"] == {"n": "0", "cfg": '{"a": 1}'}


def test_with_every_one_under_the_floor_there_is_no_best(again):
    done = cli(*TUNE, "--grid", "wrong=16")
    assert done.returncode == 1 and done.stdout.startswith("NONE PASSES") and "Launch" not in done.stdout


def test_two_with_no_failing_load_cannot_be_told_apart(again):
    done = cli(*TUNE, "--grid", "wrong=0,1")
    assert done.returncode == 0 and done.stdout.startswith("TIED")
    assert [own["rank"] for own in json.loads(Path("tuned/summary.json").read_text())["configurations"]] == [1, 1]


def test_one_that_the_time_left_untried_leaves_the_best_unproven(again):
    done = cli(*TUNE, "--grid", "wrong=0,1", "--max-time", "0.001ms", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["result"], summary["best"]["settings"]["wrong"]) == (1, "unproven", "0")
    assert "not tried" in findings(summary)["not_settled"]["message"]


def test_a_crash_under_load_puts_one_out_for_good(tmp_path):
    words = ("capacity", "--serve", command("--die-at {n}"), "--grid", "n=9", "--slo", "e2e.p50<=600s", "--out", "t")
    for _ in range(2):
        done = cli(*words, "--search", "concurrency", "--json")
        [row] = json.loads(done.stdout)["configurations"]
        assert (done.returncode, row["standing"], len(starts())) == (1, "failed", 1)
        assert "CUDA out of memory" in row["why"]


def test_another_tuning_is_not_resumed(again):
    done = cli(*TUNE, "--grid", "wrong=0", "--serve", command("--wrong {wrong} {note}"))
    assert done.returncode == 2 and "differs in --serve" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--grid a=1 --grid b=2", "no {b} for --grid"),
        ("--grid a=1,1", "same value twice"),
        ("--grid a", "NAME=A,B"),
        ("--grid a=1 --grid port=1", "cannot vary {port}"),
        ("--grid a=1 --gpus {tp}", "{tp} has no values"),
        ("--grid a=x --gpus {a}", "must be a number"),
        ("--grid a=1 --rank-by dollar", "needs a price"),
        ("--grid a=1 --dataset none.jsonl", "none.jsonl"),
        ("--rank-by gpu", "need --grid"),
    ],
)
def test_a_wrong_grid_is_refused_before_anything_starts(flags, message):
    done = cli("capacity", "--serve", command("{a}"), "--slo", "e2e.p50<=1s", "--out", "t", *flags.split())
    assert done.returncode == 2 and message in done.stderr and list(Path().iterdir()) == []


def test_a_name_may_give_the_gpus_and_the_hourly_price_is_then_of_each():
    grid = read_grid(Spec.parse({"serve": "x {port} -tp {tp}", "price": "hourly=2,kwh=0.1"}), ["tp=1,4"], "tp")
    assert [(own.spec.gpus, own.spec.price["hourly"], own.spec.price["kwh"]) for own in grid.points] == [
        (1, 2, 0.1),
        (4, 8, 0.1),
    ]


@pytest.mark.browser
def test_the_page_shows_the_command_as_text_and_leads_to_each_search(first, show):
    page = show(first[0] / "tuned/report.html", **PHONE)
    assert page.inner_text("#verdict").startswith("BEST") and f"--note={HOSTILE}" in page.inner_text("#launch pre")
    assert page.locator(".plot .point").count() == 1 and fits(page) and clashes(page) == []
    links = [link.get_attribute("href") for link in page.locator("table a").all()]
    assert len(links) == 2 and all((first[0] / "tuned" / link).is_file() for link in links)


def test_an_interrupted_search_goes_on_from_its_last_probe(again, monkeypatch):
    make = Prober.__call__
    words = (*TUNE, "--grid", "wrong=1", "--json")

    def interrupted(self, trial):
        if len(self.runs) == 2:
            raise KeyboardInterrupt
        return make(self, trial)

    with monkeypatch.context() as patch:
        patch.setattr(Prober, "__call__", interrupted)
        done = cli(*words)
    [row] = json.loads(done.stdout)["configurations"]
    kept = Path("tuned", row["folder"], "probe-01/manifest.json")
    assert done.returncode == 130 and is_gone(starts()[-1]["pids"][0]) and (before := kept.read_bytes())
    assert json.loads(cli(*words).stdout)["best"]["pass_share"] == 0.95 and kept.read_bytes() == before


def test_resuming_can_rank_by_another_figure(again):
    summary = json.loads(cli(*TUNE, "--grid", "wrong=0", "--rank-by", "dollar", "--json").stdout)
    best = summary["best"]
    assert best["passed_per_s"] < best["bounds"]["low"] <= best["passed_per_usd"]
    assert "needs a meter" in cli(*TUNE, "--grid", "wrong=0", "--rank-by", "joule").stderr


def test_a_limit_on_stalls_is_enough_for_a_search(mock, tmp_path):
    stalling = mock([part for step in stream() for part in (step, 0.005)])
    with in_short_probes(tmp_path):
        options = {"search": "concurrency", "max_load": 1, "input_tokens": 8, "output_tokens": 4, "quiet": True}
        done = infermeter.capacity(url=stalling.url, slo="chunk_gap.p50<=600s", **options).summary
    assert done["slo"] == ["chunk_gap.p50<=600000ms"] and "chunk_gap.p50<=600000ms" in done["probes"][-1]["observed_ms"]
