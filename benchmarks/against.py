"""Is this checkout as exact, as cheap and as quick to start as another? (Linux, two idle cores.)

    python benchmarks/against.py OTHER/src [--rate 200] [--seconds 8] [--turns 3]

The two take turns, with this environment's libraries. Each figure is the median of its turns.
"""

import argparse
import os
from pathlib import Path
from statistics import median

import trial

SOURCE = Path(__file__).parents[1] / "src"
# A short run varies more than the difference that it is to show, so it takes this many times the turns.
SHORT_TURNS = 10


def measure(source: Path, *flags: object) -> trial.Result:
    os.environ["PYTHONPATH"] = str(source.resolve())
    return trial.measure(flags)


def under_load(source: Path, rate: float, seconds: float) -> dict[str, float]:
    loaded = measure(source, "--rate", rate, "--duration", seconds, "--output-tokens", 128)
    return {
        "Mean TTFT error (ms)": loaded.ttft_mean_ms,
        "TPOT error (ms)": loaded.tpot_mean_ms,
        "CPU per token (µs)": loaded.cpu_us_per_token,
    }


def start_up(source: Path) -> dict[str, float]:
    shortest = measure(source, "--requests", 2, "--output-tokens", 2)
    return {
        "Start-up, to the first request (ms)": 1e3 * shortest.start_up_s,
        "CPU of a run of two requests (ms)": 2 * shortest.cpu_us_per_request / 1e3,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("--rate", type=float, default=200)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sources = (args.other, SOURCE)
    for source in sources:  # So that neither is timed while it compiles.
        start_up(source)
    loaded = [[under_load(source, args.rate, args.seconds) for source in sources] for _ in range(args.turns)]
    short = [[start_up(source) for source in sources] for _ in range(SHORT_TURNS * args.turns)]
    print("| Figure | The other | This | Ratio |\n|---|---|---|---|")
    for turns in (loaded, short):
        for name in turns[0][0]:
            other, ours = (median(turn[side][name] for turn in turns) for side in (0, 1))
            print(f"| {name} | {other:.3g} | {ours:.3g} | {ours / other:.2f} |")


if __name__ == "__main__":
    main()
