"""The benchmarks of each round. Where MLCommons' sources disagree, the submission checker's values stand."""

from dataclasses import replace

from infermeter.errors import InfermeterError, did_you_mean
from infermeter.mlperf.rules import (
    INTERACTIVE,
    OFFLINE,
    ROUNDS,
    SERVER,
    SINGLE_STREAM,
    TEST07,
    TEST09,
    Benchmark,
    Generation,
    Length,
    Limits,
    SpeculationRule,
)

_LLAMA3_EOS = (128001, 128008, 128009)

_8B = Benchmark(
    name="llama3.1-8b",
    model="meta-llama/Llama-3.1-8B-Instruct",
    model_pattern="llama318b",
    data="CNN/DailyMail",
    file="cnn_eval.json",
    samples=13368,
    scenarios={OFFLINE: Limits(), SERVER: Limits(2000, 100), INTERACTIVE: Limits(500, 30)},
    generation=Generation(1, 128),
    reference={"rouge1": 38.7792, "rouge2": 15.9075, "rougeL": 24.4957, "rougeLsum": 35.793},
    length=Length("gen_len", 7350879.6, 8984408.4),
    eos_ids=_LLAMA3_EOS,
)
_8B_EDGE = replace(
    _8B,
    name="llama3.1-8b-edge",
    file="sample_cnn_eval_5000.json",
    samples=5000,
    scenarios={OFFLINE: Limits(), SINGLE_STREAM: Limits()},
    reference={"rouge1": 39.06, "rouge2": 16.1147, "rougeL": 24.6375, "rougeLsum": 36.124},
    length=Length("gen_len", 2746001.7, 3356224.3),
    edge=True,
)
_405B = Benchmark(
    name="llama3.1-405b",
    model="meta-llama/Llama-3.1-405B-Instruct",
    model_pattern="llama31405b",
    data="a long-context mix",
    file="mlperf_llama3.1_405b_dataset_8313_processed_fp16_eval.pkl",
    samples=8313,
    scenarios={OFFLINE: Limits(), SERVER: Limits(6000, 175), INTERACTIVE: Limits(4500, 80)},
    generation=Generation(2, 20000),
    reference={"rougeL": 21.6666, "exact_match": 90.1335},
    length=Length("tokens_per_sample", 616.212, 753.148),
    eos_ids=_LLAMA3_EOS,
)
_70B = Benchmark(
    name="llama2-70b",
    model="meta-llama/Llama-2-70b-chat-hf",
    model_pattern="llama270b",
    data="OpenOrca",
    file="open_orca_gpt4_tokenized_llama.sampled_24576.pkl",
    samples=24576,
    scenarios={OFFLINE: Limits(), SERVER: Limits(2000, 200), INTERACTIVE: Limits(450, 40)},
    generation=Generation(1, 1024),
    reference={"rouge1": 44.4312, "rouge2": 22.0352, "rougeL": 28.6162},
    length=Length("tokens_per_sample", 265.005, 323.895),
    tiers=("99", "99.9"),
    tier_in_folder=True,
)
_DEEPSEEK = Benchmark(
    name="deepseek-r1",
    model="deepseek-ai/DeepSeek-R1",
    model_pattern="deepseekr1(?!distill|0528|zero|(15|7|8|14|32|70)b)",
    data="AIME, MATH500, GPQA, MMLU-Pro and LiveCodeBench",
    file="mlperf_deepseek_r1_dataset_4388_fp8_eval.pkl",
    samples=4388,
    scenarios={OFFLINE: Limits(), SERVER: Limits(2000, 80), INTERACTIVE: Limits(1500, 15)},
    generation=Generation(1, 20000),
    reference={"exact_match": 81.3582},
    length=Length("tokens_per_sample", 3497.60466, 4274.85014),
    eos_ids=(1,),
    speculation=SpeculationRule("mtp", "eagle"),
)
_GPT_OSS = Benchmark(
    name="gpt-oss-120b",
    model="openai/gpt-oss-120b",
    model_pattern="gptoss120b",
    data="summaries for performance; AIME 2025, GPQA Diamond and LiveCodeBench v6 for accuracy",
    file="perf/perf_eval_ref.parquet, or a file under acc/ for accuracy and TEST07",
    samples=6396,
    accuracy_samples=4395,
    scenarios={OFFLINE: Limits(), SERVER: Limits(3000, 80), INTERACTIVE: Limits(2000, 15)},
    generation=Generation(1, 10240, temperature=1, reasoning_effort="low"),
    accuracy_generation=Generation(1, 32768, temperature=1, reasoning_effort="high"),
    reference={"exact_match": 83.13},
    length=None,
    tests=(TEST07, TEST09),
    eos_ids=(200002, 200012),
    speculation=SpeculationRule("nvidia/gpt-oss-120b-Eagle3-long-context", "eagle3"),
)
_MIXTRAL = Benchmark(
    name="mixtral-8x7b",
    model="mistralai/Mixtral-8x7B-Instruct-v0.1",
    model_pattern="mixtral8x7b",
    data="OpenOrca, GSM8K and MBXP",
    file="09292024_mixtral_15k_mintoken2_v1.pkl",
    samples=15000,
    scenarios={OFFLINE: Limits(), SERVER: Limits(2000, 200)},
    generation=Generation(2, 1024),
    reference={"rouge1": 45.5989, "rouge2": 23.3526, "rougeL": 30.4608, "gsm8k": 73.66, "mbxp": 60.16},
    length=Length("tokens_per_sample", 130.356, 160.49, doubtful_above=159.324),
    caveats=(
        "MBXP has programs in Python, JavaScript, TypeScript, PHP, Ruby and C++. Those whose compiler or interpreter "
        "is not installed are left out, and the score is then not comparable.",
    ),
)
_GPT_J = Benchmark(
    name="gpt-j",
    model="MLCommons' fine-tune of GPT-J 6B",
    model_pattern="gptj",
    data="CNN/DailyMail",
    file="cnn_eval.json",
    samples=13368,
    scenarios={OFFLINE: Limits(), SERVER: Limits(e2e=20000), SINGLE_STREAM: Limits()},
    generation=Generation(30, 128),
    reference={"rouge1": 42.9865, "rouge2": 20.1235, "rougeL": 29.9881},
    length=Length("gen_len", 3615190.2, None),
    tiers=("99", "99.9"),
    tier_in_folder=True,
    tests=(),
    eos_ids=(50256,),
    assumed_tokens=69,
    caveats=(
        "The rules ask for beam search with 4 beams, which an OpenAI-style request cannot express. Decoding is "
        "greedy, so neither speed nor accuracy is comparable.",
    ),
)


def _without_interactive(benchmark: Benchmark) -> Benchmark:
    scenarios = {name: limits for name, limits in benchmark.scenarios.items() if name != INTERACTIVE}
    return replace(benchmark, scenarios=scenarios, speculation=None)


def _in(benchmark: Benchmark, *rounds: str) -> dict[str, Benchmark]:
    return {name: replace(benchmark, round=name) for name in rounds}


# Each benchmark, as each round that has it defines it.
BENCHMARKS = {
    _8B.name: _in(_8B, "v5.1", "v6.0", "v6.1"),
    _8B_EDGE.name: _in(_8B_EDGE, "v5.1", "v6.0", "v6.1"),
    _405B.name: _in(_without_interactive(_405B), "v5.0") | _in(_405B, "v5.1", "v6.0"),
    _70B.name: _in(_70B, "v5.0", "v5.1", "v6.0") | _in(replace(_70B, tiers=("99.9",)), "v6.1"),
    _DEEPSEEK.name: _in(_without_interactive(_DEEPSEEK), "v5.1") | _in(_DEEPSEEK, "v6.0", "v6.1"),
    _GPT_OSS.name: _in(_GPT_OSS, "v6.0", "v6.1"),
    _MIXTRAL.name: _in(_MIXTRAL, "v5.0", "v5.1", "v6.0"),
    _GPT_J.name: _in(_GPT_J, "v5.0"),
}


def parse_name(written: str) -> tuple[str, str | None] | None:
    """The benchmark and the tier that a name or a results folder stands for, such as `llama2-70b-99.9`."""
    name = written.lower().replace("llama3_1", "llama3.1").replace("gptj", "gpt-j").replace("-interactive", "")
    base, _, tier = name.rpartition("-")
    if tier in ("99", "99.9") and base in BENCHMARKS:
        return base, tier
    return (name, None) if name in BENCHMARKS else None


def parse_round(written: str) -> str:
    if (name := "v" + written.lower().removeprefix("v")) not in ROUNDS:
        raise InfermeterError(f"Unknown round '{written}'. The rounds are {', '.join(ROUNDS)}.")
    return name


def find(written: str, round: str | None = None) -> Benchmark:
    """The benchmark as that round defines it, or as its latest does. A name with a tier keeps only that tier."""
    if not (parsed := parse_name(written)):
        hint = did_you_mean(written.lower(), BENCHMARKS)
        raise InfermeterError(f"Unknown benchmark '{written}'.{hint} There are: {', '.join(BENCHMARKS)}.")
    name, tier = parsed
    rounds = {key: value for key, value in BENCHMARKS[name].items() if tier in (None, *value.tiers)}
    if not rounds:
        raise InfermeterError(f"{name} has no {tier}% tier.")
    chosen = parse_round(round) if round else max(rounds)
    if chosen not in rounds:
        raise InfermeterError(f"{written} is not in round {chosen}, only in {', '.join(rounds)}.")
    return replace(rounds[chosen], tiers=(tier,)) if tier else rounds[chosen]
