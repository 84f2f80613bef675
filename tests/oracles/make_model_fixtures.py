"""Writes tiny random-weight checkpoints and adapters, and transformers' answers for them.

    python tests/oracles/make_model_fixtures.py
"""

import json
import shutil

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import PreTrainedTokenizerFast

from reference import class_of, forward, frame, greedy, load, measure_ordinary_norms, pooled, steering
from tiny_models import CHAT_TEMPLATE, CONFIGS, ROOT, make_tokenizer

FIXTURES = ROOT / "crates/residual/tests/fixtures"
TEXTS = [
    "a",
    "The sea is calm.",
    "The sea is cold.",
    "Où est passée la clé du grenier ? 日本語",
    "One odd token ^ sits in the middle of this text.",
    "It ends with the odd token^",
    "The ferry left late, and nobody on the quay knew why. " * 6,
]
CHATS = [
    {"messages": [{"role": "user", "content": "Is the sea calm?"}], "options": {}},
    {"messages": [{"role": "system", "content": " Be brief. "}, {"role": "user", "content": "# aside"},
                  {"role": "user", "content": "x <b>&"}], "options": {"enable_thinking": False, "wide": True}},
    {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hm</think>\n\nHello"}], "options": {}},
]
ADAPTERS = {
    "llama-sharded": dict(target_modules=["q_proj", "v_proj", "down_proj"], use_rslora=True, bias="all",
                          rank_pattern={"v_proj": 2}, modules_to_save=["lm_head"]),
    "gpt2": dict(target_modules=["c_attn", "c_proj"], fan_in_fan_out=True),
    "gpt_neox": dict(target_modules=["query_key_value"]),
}


def randomise(model):
    for name, parameter in model.named_parameters():
        is_scale = parameter.dim() == 1 and name.endswith("weight")
        parameter.data = torch.randn_like(parameter) * 0.2 + is_scale
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.uniform_(0.5, 1.5)


def write_checkpoint(name, config, raw):
    model = class_of(config, name.endswith("headless")).from_config(config)
    randomise(model)
    # Planted attention sinks: the BOS token and "^" in one model, and position 1 in another.
    if name == "llama-sharded":
        model.get_input_embeddings().weight.data[[0, raw.token_to_id("^")]] *= 1000
    if name == "gpt2":
        model.transformer.wpe.weight.data[1] *= 1000
    # Like the real Gemma 3, this one has a stream that f16 could not hold.
    if name == "gemma3":
        model.get_input_embeddings().weight.data[0, 3] = 20_000
    stored = {"llama": torch.float16, "gpt2": torch.float32}.get(name, torch.bfloat16)
    model.to(stored).save_pretrained(FIXTURES / name, max_shard_size="80KB" if name.endswith("sharded") else "1GB")
    (FIXTURES / name / "generation_config.json").unlink(missing_ok=True)


def write_answers(folder, model, tokenizer, direction):
    matrices, lists = {"direction": direction}, {"texts": TEXTS}
    for protocol in ["default", "paper"]:
        rows = pooled(model, tokenizer, TEXTS, protocol)
        wanted = [key for key in rows if ".block." in key or protocol == "default" and not key.startswith("last")]
        matrices |= {f"{protocol}.{key}": rows[key] for key in wanted}
        lists[protocol] = [frame(model, tokenizer, text, protocol)[0] for text in TEXTS]
    lists["ends"] = [[end for _, end in tokenizer(text, add_special_tokens=False, return_offsets_mapping=True).offset_mapping]
                     for text in TEXTS[:-1]]
    if "default.logits" in matrices:
        framed = [frame(model, tokenizer, text, "default") for text in TEXTS]
        ordinary_norms = measure_ordinary_norms(model, tokenizer)
        matrices["steered"] = torch.stack([forward(model, ids, steering(direction, span, ordinary_norms))[1][-1] for ids, span in framed])
        lists["greedy"] = [greedy(model, ids, 10, [0]) for ids, _ in framed]
        lists["greedy_steered"] = [greedy(model, ids, 10, [0], steering(direction, span, ordinary_norms)) for ids, span in framed]
    save_file(matrices, folder / "expected.safetensors")
    (folder / "expected.json").write_text(json.dumps(lists) + "\n")


def write_chats(folder, tokenizer):
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": {"content": "<s>"}, "eos_token": "<s>"}) + "\n")
    tokenizer.bos_token, tokenizer.chat_template = "<s>", CHAT_TEMPLATE
    ids = [tokenizer.apply_chat_template(chat["messages"], add_generation_prompt=chat["messages"][-1]["role"] != "assistant",
                                         **chat["options"])["input_ids"] for chat in CHATS]
    (folder / "chats.json").write_text(json.dumps([dict(chat, ids=own) for chat, own in zip(CHATS, ids)]) + "\n")


def write_adapter(name, tokenizer):
    folder, model = FIXTURES / f"{name}-lora", load(FIXTURES / name)
    adapted = get_peft_model(model, LoraConfig(r=3, lora_alpha=5, **ADAPTERS[name])).eval()
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data = torch.randn_like(parameter) * 0.2
    adapted.peft_config["default"].base_model_name_or_path = f"tests/fixtures/{name}"
    adapted.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink()
    save_file({"logits": pooled(model, tokenizer, TEXTS, "default")["logits"]}, folder / "expected.safetensors")


def main():
    torch.manual_seed(0)
    shutil.rmtree(FIXTURES, ignore_errors=True)
    tokenizers = {}
    for name, config in CONFIGS.items():
        folder, raw = FIXTURES / name, make_tokenizer(name)
        write_checkpoint(name, config, raw)
        model = load(folder, name.endswith("headless"))
        tokenizer = tokenizers[name] = PreTrainedTokenizerFast(tokenizer_object=raw)
        write_answers(folder, model, tokenizer, torch.randn(config.get_text_config().hidden_size))
        if name == "llama":
            write_chats(folder, tokenizer)
        # A stored tokenizer may ask for padding and truncation, which must be ignored.
        raw.enable_truncation(8)
        raw.enable_padding(pad_token="<s>")
        raw.save(str(folder / "tokenizer.json"), pretty=False)
    for name in ADAPTERS:
        write_adapter(name, tokenizers[name])


if __name__ == "__main__":
    main()
