"""Downloads a SmolLM2 model and writes it as GGUF, for llama-server.

llama.cpp's own converter needs PyTorch, a far larger download than the model.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Json = dict[str, Any]
Weights = NDArray[np.float32]


def read_json(model: str, name: str) -> Json:
    document: Json = json.loads(Path(hf_hub_download(model, name)).read_bytes())
    return document


def read_weights(model: str) -> Iterator[tuple[str, Weights]]:
    content = Path(hf_hub_download(model, "model.safetensors")).read_bytes()
    tensors = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
    for name, tensor in sorted(tensors):
        if tensor["dtype"] != "BF16":
            raise SystemExit(f"{name} is {tensor['dtype']}; only BF16 is supported")
        # NumPy has no bfloat16, which is the upper half of a float32.
        halves = np.frombuffer(tensor["data"], dtype="<u2")
        floats = np.left_shift(halves, 16, dtype=np.uint32).view(np.float32)
        yield name, floats.reshape(tensor["shape"])


def interleave(rows: Weights, heads: int) -> Weights:
    """Transformers rotates a head's two halves together; llama.cpp, adjacent rows."""
    first, second = np.split(np.arange(len(rows)).reshape(heads, -1), 2, axis=1)
    return rows[np.stack([first, second], axis=-1).ravel()]


def write_architecture(writer: gguf.GGUFWriter, config: Json) -> None:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(width // heads)
    writer.add_rope_freq_base(config["rope_theta"])


def write_tokenizer(writer: gguf.GGUFWriter, model: str, config: Json) -> None:
    tokenizer = read_json(model, "tokenizer.json")
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(m) if isinstance(m, list) else m for m in merges])
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(read_json(model, "tokenizer_config.json")["chat_template"])


def write_weights(writer: gguf.GGUFWriter, model: str, config: Json) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    q8 = gguf.GGMLQuantizationType.Q8_0
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    for name, weights in read_weights(model):
        target = names.get_name(name, try_suffixes=[".weight"])
        if target is None:
            raise SystemExit(f"{name} is not part of the Llama architecture")
        if heads := rotated.get(name.split(".")[-2]):
            weights = interleave(weights, heads)
        if weights.ndim > 1:
            writer.add_tensor(target, gguf.quantize(weights, q8), raw_dtype=q8)
        else:
            writer.add_tensor(target, weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its name on Hugging Face")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()

    config = read_json(args.model, "config.json")
    writer = gguf.GGUFWriter(args.output, "llama")
    writer.add_name(args.model)
    write_architecture(writer, config)
    write_tokenizer(writer, args.model, config)
    write_weights(writer, args.model, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
