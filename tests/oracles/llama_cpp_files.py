"""Checks that llama.cpp and the gguf package read a vector that `steer --export` wrote, and steer as we do.

    cargo build --release
    python tests/oracles/llama_cpp_files.py VECTOR   # a vector for SmolLM2-135M-Instruct; needs llama-completion
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import torch

MODEL, PROMPT = "HuggingFaceTB/SmolLM2-135M-Instruct", "I went to see the film, and I thought it was"


def write_model(model, tokenizer, path):
    """A SmolLM2 checkpoint as GGUF, in the type that it was loaded in."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    vocabulary = json.loads(tokenizer.backend_tokenizer.to_str())
    tokens = tokenizer.convert_ids_to_tokens(list(range(config.vocab_size)))
    special = {token["id"] for token in vocabulary["added_tokens"]}
    settings = dict(
        block_count=config.num_hidden_layers, context_length=config.max_position_embeddings, embedding_length=config.hidden_size,
        feed_forward_length=config.intermediate_size, head_count=config.num_attention_heads, head_count_kv=config.num_key_value_heads,
        layer_norm_rms_eps=config.rms_norm_eps, rope_freq_base=config.rope_parameters["rope_theta"], tokenizer_model="gpt2",
        tokenizer_pre="smollm", token_list=tokens, token_types=[3 if id in special else 1 for id in range(len(tokens))],
        token_merges=[" ".join(merge) for merge in vocabulary["model"]["merges"]], add_bos_token=False,
        bos_token_id=config.bos_token_id, eos_token_id=config.eos_token_id,
    )
    for name, value in settings.items():
        getattr(writer, f"add_{name}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        weight = weight.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp turns neighbouring dimensions
            weight = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).reshape(weight.shape)
        name = names.get_name(name, try_suffixes=[".weight"])
        if weight.dtype == torch.bfloat16 and weight.ndim == 2:
            writer.add_tensor(name, weight.view(torch.int16).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(name, weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    steer = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parents[2] / "target"), "release/conceptology")
    with tempfile.TemporaryDirectory() as folder:
        run = lambda *words: subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout
        ours = lambda *flags: json.loads(run(steer, "steer", "--model", MODEL, "--prompts", "prompt.txt", "--max-tokens", "16", *flags))["text"].strip()
        theirs = lambda *flags: run("llama-completion", "-m", "model.gguf", "-p", PROMPT, "-n", "16", "--temp", "0", "-no-cnv",
                                    "--no-display-prompt", "-ctk", "f32", "-ctv", "f32", *flags).strip()
        Path(folder, "prompt.txt").write_text(PROMPT)
        write_model(AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32), AutoTokenizer.from_pretrained(MODEL), Path(folder, "model.gguf"))
        ours("--vector", Path(sys.argv[1]).resolve(), "--alpha", "-0.3", "--export", "vector.gguf")
        print("gguf reads", [(tensor.name, tensor.data.shape) for tensor in gguf.GGUFReader(Path(folder, "vector.gguf")).tensors])
        # llama.cpp adds no newline and steers every token, as the paper's protocol does.
        plain = [ours("--protocol", "paper"), theirs()]
        steered = [ours("--protocol", "paper", "--vector", "vector.gguf", "--alpha", "1"), theirs("--control-vector", "vector.gguf")]
    print("plain", plain, "\nsteered", steered)
    assert plain[0] == plain[1] != steered[0] == steered[1]


if __name__ == "__main__":
    main()
