"""Converts a Llama-family or BERT model from safetensors to GGUF with 8-bit weights, without torch."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from infermeter.errors import InfermeterError, reason
from infermeter.servers import convert_bert
from infermeter.servers.vocabulary import add_vocabulary

Config = dict[str, Any]
Weights = NDArray[np.float32]

_ARCHITECTURES = ("LlamaForCausalLM", "MistralForCausalLM")
_STORED_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_Q8 = gguf.GGMLQuantizationType.Q8_0
_Q8_BLOCK = 32
_NOT_QUANTISED = ("position_embd", "token_types", "cls")


def read_config(folder: Path, name: str) -> Config:
    """The model's configuration, if it is one that `convert` handles."""
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InfermeterError(f"{name} has no GGUF file, and no readable config.json: {reason(error)}.") from None
    architecture = (config.get("architectures") or [config.get("model_type", "unknown")])[0]
    rope_type = _rope_type(config)
    activation = "gelu" if (is_bert := architecture in convert_bert.ARCHITECTURES) else "silu"
    problems = {
        f"its architecture is {architecture}, and only Llama-family models and BERT are converted":
            architecture not in _ARCHITECTURES and not is_bert,
        "its weights are already quantised": config.get("quantization_config"),
        f"its '{rope_type}' position scaling is not supported": rope_type not in ("default", "linear", "llama3"),
        f"its activation is {config.get('hidden_act')}, not {activation}":
            config.get("hidden_act", activation) != activation,
    }  # fmt: skip
    for problem, applies in problems.items():
        if applies:
            raise InfermeterError(
                f"The engine cannot convert {name}: {problem}. Give it a GGUF of this model instead, "
                "as a file or as owner/repo on the hub."
            )
    return config


def weight_files(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    names = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
    return [folder / name for name in sorted(names)]


def convert(folder: Path, config: Config, target: Path) -> None:
    is_bert = config["architectures"][0] in convert_bert.ARCHITECTURES
    writer = gguf.GGUFWriter(target, "bert" if is_bert else "llama", use_temp_file=True)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    if is_bert:
        convert_bert.add_settings(writer, folder, config)
    for name, weights in convert_bert.renamed(_tensors(folder), config) if is_bert else _llama(writer, folder, config):
        if weights.ndim == 1 or weights.shape[-1] % _Q8_BLOCK or name.startswith(_NOT_QUANTISED):
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quants.quantize(weights, _Q8), raw_dtype=_Q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _llama(writer: gguf.GGUFWriter, folder: Path, config: Config) -> Iterator[tuple[str, Weights]]:
    """Adds its settings, and gives its tensors."""
    heads = config["num_attention_heads"]
    kv_heads = config.get("num_key_value_heads") or heads
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_head_count_kv(kv_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    _add_rope(writer, config, head_size)
    add_vocabulary(writer, folder, config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for stored_name, weights in _tensors(folder):
        if (name := names.get_name(stored_name, try_suffixes=(".weight", ".bias"))) is None:
            raise ValueError(f"unknown tensor {stored_name}")
        if ".q_proj." in stored_name or ".k_proj." in stored_name:
            weights = _interleave(weights, heads if ".q_proj." in stored_name else kv_heads)
        yield name, weights


def _rope(config: Config) -> Config:
    return config.get("rope_parameters") or config.get("rope_scaling") or {}


def _rope_type(config: Config) -> object:
    return _rope(config).get("rope_type", _rope(config).get("type", "default"))


def _add_rope(writer: gguf.GGUFWriter, config: Config, head_size: int) -> None:
    rope = _rope(config)
    base = float(rope.get("rope_theta") or config.get("rope_theta") or 10_000)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(base)
    kind = _rope_type(config)
    if kind == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif kind == "llama3":
        # Waves that turn often in the original context keep their speed, slow ones are slowed by
        # `factor`, and those between are blended.
        wavelengths = 2 * math.pi * base ** (np.arange(0, head_size, 2) / head_size)
        turns = rope["original_max_position_embeddings"] / wavelengths
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        writer.add_tensor("rope_freqs.weight", (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32))


def _interleave(weights: Weights, heads: int) -> Weights:
    """Transformers keeps the two halves of each rotated pair apart, and llama.cpp side by side."""
    halves = weights.reshape(heads, 2, len(weights) // heads // 2, -1)
    return halves.swapaxes(1, 2).reshape(weights.shape)


def _tensors(folder: Path) -> Iterator[tuple[str, Weights]]:
    """Read by hand, since the safetensors package cannot give bfloat16 to NumPy."""
    for file in weight_files(folder):
        raw = np.memmap(file, np.uint8, "r")
        data_start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
        for name, entry in json.loads(raw[8:data_start].tobytes()).items():
            if name == "__metadata__" or name.endswith((".inv_freq", ".position_ids")):
                continue
            begin, end = entry["data_offsets"]
            stored = np.frombuffer(raw[data_start + begin : data_start + end], _STORED_TYPES[entry["dtype"]])
            if entry["dtype"] == "BF16":
                stored = (stored.astype(np.uint32) << 16).view(np.float32)
            yield name, stored.astype(np.float32, copy=False).reshape(entry["shape"])
