"""`infermeter serve`."""

import contextlib
from typing import Any

import click

from infermeter.cli import common
from infermeter.spec import Spec, headings

_EXAMPLES = """\b
Examples:
  infermeter serve HuggingFaceTB/SmolLM2-135M-Instruct
  infermeter serve model.gguf --slots 8 --port 8001
"""
_FLAGS = common.spec_flags(
    *headings()["Engine"], "api", helps={"api": "embeddings or rerank, to serve that in place of text."}
)


@click.command("serve", cls=common.GroupedCommand, params=_FLAGS, epilog=_EXAMPLES)
@click.argument("model")
@common.port_flag
@common.json_flag
def command(model: str, port: int, as_json: bool, **flags: Any) -> None:
    """Serve a model on the embedded engine, on loopback.

    MODEL is a GGUF file, a folder of Llama-family or BERT safetensors, or either on the hub: owner/repo,
    owner/repo:Q4_K_M or owner/repo/file.gguf. The base URL is printed when it is ready.
    """
    from infermeter.render.progress import Progress
    from infermeter.servers.engine import Engine, EngineSettings
    from infermeter.servers.loopback import listen
    from infermeter.servers.relay import relay

    spec = Spec.parse({"engine": model, **flags})
    with (
        listen(port) as listener,  # Before a long download, not after.
        Engine(model, EngineSettings.of(spec, spec.batched), Progress().say) as engine,
        contextlib.suppress(KeyboardInterrupt),
    ):
        relay(listener, engine.root)
        common.announce_server(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", engine.name, as_json)
        engine.wait()
