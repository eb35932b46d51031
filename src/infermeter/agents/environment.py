"""The variables that point a program's SDK at the proxy, and keep the real key from it."""

import os

from infermeter.agents.forwarding import Forwarder
from infermeter.agents.proxy import RecordingProxy
from infermeter.wire.credentials import KEY_VARIABLE
from infermeter.wire.discovery import AGENTS_MODEL

_WITH_V1 = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "HOSTED_VLLM_API_BASE", "VLLM_BASE_URL")
_WITHOUT_V1 = ("INFERMETER_URL", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "HOSTED_VLLM_API_KEY", "VLLM_API_KEY")
_REMOVED = (KEY_VARIABLE, "ANTHROPIC_AUTH_TOKEN")
# Unless the user has set them. Traces would go to OpenAI, and an unpriced model would stop mini-swe-agent.
_QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MSWEA_COST_TRACKING": "ignore_errors",
}


def inherited(forwarder: Forwarder) -> dict[str, str]:
    """Our own variables, less any that holds a secret of the run."""
    scrubs = [upstream.scrub for upstream in forwarder.upstreams]
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in _REMOVED and not any(scrub.holds_a_key(value) for scrub in scrubs)
    }
    # A proxy of the user's must not be asked for ours.
    direct = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    model = forwarder.upstreams[0].server.info.model
    named = {} if model == AGENTS_MODEL else {"INFERMETER_MODEL": model}
    return _QUIET | kept | named | dict.fromkeys(("no_proxy", "NO_PROXY"), "*" if direct.startswith("*,") else direct)


def pointing_at(proxy: RecordingProxy) -> dict[str, str]:
    urls = dict.fromkeys(_WITH_V1, f"{proxy.url}/v1") | dict.fromkeys(_WITHOUT_V1, proxy.url)
    return urls | dict.fromkeys(_KEYS, proxy.token)


def likely_cause(proxy: RecordingProxy, forwarder: Forwarder) -> str:
    """Why a program that ran made no call."""
    if refusal := proxy.refusal or forwarder.refusal:
        return f"The proxy turned a request away: {refusal}."
    return (
        "It probably has a server's address of its own: have it read OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or put "
        "{url} in its command. From a container, this host's loopback takes the host's network."
    )
