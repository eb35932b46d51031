"""The rules on speculative decoding and prefix caching, held against what a server shows and its owner declares."""

import json
import re
from collections.abc import Sequence

import msgspec
from msgspec import structs

from infermeter.errors import InfermeterError, did_you_mean
from infermeter.mlperf.rules import INTERACTIVE, Benchmark
from infermeter.mlperf.validity import require, rule
from infermeter.model.figures import present
from infermeter.model.summary.mlperf import Fact
from infermeter.model.verdict import Check
from infermeter.wire.discovery import Server

_PARTS = ("head", "algorithm", "steps", "top_k")
EXAMPLE = "head=mtp,algorithm=eagle,steps=3,top_k=1"


class SpeculationFacts(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is known of speculative decoding. A server's numbers are kept as it writes them."""

    used: bool | None = None
    head: str | None = None
    algorithm: str | None = None
    steps: int | float | str | None = None
    top_k: int | float | str | None = None


_UNKNOWN = SpeculationFacts()


class ServerFacts(msgspec.Struct, omit_defaults=True):
    speculation: SpeculationFacts = _UNKNOWN
    prefix_cache: bool | None = None


def parse_declaration(written: str | None) -> SpeculationFacts:
    if written is None:
        return _UNKNOWN
    if written.lower() == "none":
        return SpeculationFacts(used=False)
    declared = SpeculationFacts(used=True)
    for pair in written.split(","):
        name, _, value = (word.strip() for word in pair.partition("="))
        if (name := name.replace("-", "_")) not in _PARTS or not value:
            raise InfermeterError(f"--speculation must be none, or as in {EXAMPLE}.{did_you_mean(name, _PARTS)}")
        if name in ("steps", "top_k") and not re.fullmatch(r"[0-9]{1,4}(\.0)?", value):
            raise InfermeterError(f"--speculation needs a whole number for {name}, not '{value}'.")
        declared = structs.replace(declared, **{name: int(float(value)) if name in ("steps", "top_k") else value})
    return declared


def inspect(servers: Sequence[Server]) -> ServerFacts:
    """A cache or speculation on any of them counts."""
    shown = [_ask(server) for server in servers]
    speculating = next((each for each in shown if each.speculation.used), shown[0])
    return ServerFacts(speculating.speculation, any(each.prefix_cache for each in shown) or shown[0].prefix_cache)


def _ask(server: Server) -> ServerFacts:
    """Ask vLLM or SGLang how it is set up. Other servers do not say."""
    if server.info.kind not in _READERS:
        return ServerFacts()
    route, read = _READERS[server.info.kind]
    try:
        status, body = server.get(route)
        return read(body.decode(errors="replace")) if status == 200 else ServerFacts()
    except (InfermeterError, ValueError, RecursionError):
        return ServerFacts()


def read_vllm(metrics: str) -> ServerFacts:
    """It has a counter for each position of a draft, and none of these counters if it does not speculate."""
    caching = re.search(r'^vllm:cache_config_info\{.*\benable_prefix_caching="(True|False)"', metrics, re.M)
    positions = set(re.findall(r'^vllm:spec_decode_num_accepted_tokens_per_pos.*position="(\d+)"', metrics, re.M))
    facts = SpeculationFacts(used=bool(positions), steps=len(positions) or None) if positions or caching else _UNKNOWN
    return ServerFacts(facts, caching[1] == "True" if caching else None)


def read_sglang(body: str) -> ServerFacts:
    info = json.loads(body)
    if not isinstance(info, dict) or "speculative_algorithm" not in info:
        return ServerFacts()
    facts = SpeculationFacts(used=False)
    if algorithm := info["speculative_algorithm"]:
        # With no draft model of its own, it takes the model's MTP head, which it also calls NextN.
        draft = info.get("speculative_draft_model_path")
        own_head = draft in (None, info.get("model_path")) or "nextn" in str(draft).lower()
        facts = SpeculationFacts(
            used=True,
            head="mtp" if own_head else str(draft),
            algorithm=str(algorithm).lower().replace("nextn", "eagle"),
            steps=info.get("speculative_num_steps"),
            top_k=info.get("speculative_eagle_topk"),
        )
    disabled = info.get("disable_radix_cache")
    return ServerFacts(facts, None if disabled is None else not disabled)


_READERS = {"vllm": ("/metrics", read_vllm), "sglang": ("/get_server_info", read_sglang)}


def speculation_record(shown: SpeculationFacts, declared: SpeculationFacts) -> dict[str, Fact]:
    """Each known fact and its source. What the server shows outweighs what was declared."""
    sourced = {name: Fact(value, "declared") for name, value in present(structs.asdict(declared)).items()}
    sourced |= {name: Fact(value, "server") for name, value in present(structs.asdict(shown)).items()}
    return {"used": sourced["used"]} if sourced and not sourced["used"].value else sourced


def judge_speculation(benchmark: Benchmark, scenario: str, record: dict[str, Fact]) -> list[Check]:
    if not (record and record["used"].value):
        return []
    if scenario != INTERACTIVE or not benchmark.speculation:
        return [rule("speculation", "fail", f"Speculative decoding was on, which {scenario} does not allow here")]
    checks = []
    for name, wanted in vars(benchmark.speculation).items():
        if fact := record.get(name):
            # A head may be served from a local copy.
            same = len({str(value).lower().rstrip("/").rpartition("/")[2] for value in (fact.value, wanted)}) == 1
            source = "shown by the server" if fact.source == "server" else "declared"
            description = f"Speculation's {name} was {fact.value}, as {source} (the rule: {wanted})"
            checks.append(require(f"speculation_{name}", same, description))
    return checks


def undeclared(benchmark: Benchmark, scenario: str, record: dict[str, Fact]) -> str | None:
    """What the rule asks about that neither the server nor the user has said."""
    if scenario != INTERACTIVE or not benchmark.speculation:
        return None
    if not record:
        return "whether speculative decoding is on"
    missing = [name for name in _PARTS if name not in record] if record["used"].value else []
    return f"what speculation uses for {', '.join(missing)}" if missing else None
