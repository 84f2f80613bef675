"""The configs and tokenizers of the tiny checkpoints. Each turns on what is rare in its family."""

from pathlib import Path

import transformers as tf
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

ROOT = Path(__file__).resolve().parents[2]
VOCABULARY, CONTEXT = 512, 256
TOKENS = dict(vocab_size=VOCABULARY, bos_token_id=0, eos_token_id=0)
LLAMA = dict(TOKENS, hidden_size=32, intermediate_size=56, num_hidden_layers=3, num_attention_heads=4,
             max_position_embeddings=CONTEXT)
SMALL = dict(LLAMA, hidden_size=16, intermediate_size=24, num_key_value_heads=2, pad_token_id=None)
GEMMA = dict(SMALL, head_dim=8, sliding_window=7)
ENCODER = dict(vocab_size=VOCABULARY, hidden_size=16, intermediate_size=24, num_hidden_layers=3,
               num_attention_heads=2, max_position_embeddings=CONTEXT)
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"

CONFIGS = {
    "llama": tf.LlamaConfig(**LLAMA, num_key_value_heads=2, tie_word_embeddings=True, rope_parameters=dict(
        rope_type="llama3", rope_theta=500.0, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0,
        original_max_position_embeddings=64)),
    "llama-sharded": tf.LlamaConfig(**LLAMA, head_dim=12, attention_bias=True, mlp_bias=True, rope_parameters=dict(
        rope_type="linear", rope_theta=10_000.0, factor=2.0)),
    "gpt2": tf.GPT2Config(**TOKENS, n_embd=24, n_layer=3, n_head=3, n_positions=CONTEXT),
    "mistral": tf.MistralConfig(**SMALL, sliding_window=9),
    "mistral-headless": tf.MistralConfig(**SMALL, sliding_window=None),
    "qwen2": tf.Qwen2Config(**SMALL, head_dim=16, use_sliding_window=True, sliding_window=11, max_window_layers=2,
                            tie_word_embeddings=True, rope_parameters=dict(
        rope_type="yarn", rope_theta=100.0, factor=4.0, original_max_position_embeddings=64)),
    "qwen3": tf.Qwen3Config(**SMALL, head_dim=8, tie_word_embeddings=True),
    "qwen3_moe": tf.Qwen3MoeConfig(**SMALL, num_experts=4, num_experts_per_tok=2, moe_intermediate_size=8,
                                   norm_topk_prob=True, mlp_only_layers=[1]),
    "qwen3_5": tf.Qwen3_5Config(
        text_config=dict(SMALL, head_dim=16, layer_types=[LINEAR, FULL, LINEAR], linear_key_head_dim=6,
                         linear_value_head_dim=5, linear_num_key_heads=2, linear_num_value_heads=4,
                         rope_parameters=dict(rope_type="default", rope_theta=100.0, partial_rotary_factor=0.5,
                                              mrope_section=[2, 1, 1], mrope_interleaved=True)),
        vision_config=dict(depth=1, hidden_size=4, intermediate_size=4, num_heads=1, out_hidden_size=16,
                           patch_size=2, num_position_embeddings=4)),
    "phi3": tf.Phi3Config(**dict(SMALL, hidden_size=32, max_position_embeddings=4 * CONTEXT), sliding_window=20,
                          original_max_position_embeddings=CONTEXT, rope_parameters=dict(
        rope_type="longrope", rope_theta=100.0, partial_rotary_factor=0.75, short_factor=[1.0, 1.5, 3.0],
        long_factor=[2.0, 4.0, 8.0])),
    "gemma2": tf.Gemma2Config(**GEMMA, query_pre_attn_scalar=3, attn_logit_softcapping=2.0, final_logit_softcapping=3.0),
    "gemma3": tf.Gemma3Config(
        text_config=dict(GEMMA, query_pre_attn_scalar=12, layer_types=[SLIDING, FULL, SLIDING], rope_parameters={
            SLIDING: dict(rope_type="default", rope_theta=50.0),
            FULL: dict(rope_type="linear", rope_theta=1000.0, factor=8.0)}),
        vision_config=dict(hidden_size=4, intermediate_size=4, num_hidden_layers=1, num_attention_heads=1,
                           image_size=4, patch_size=2), mm_tokens_per_image=1),
    "gemma4": tf.Gemma4Config(text_config=dict(
        GEMMA, pad_token_id=1, num_hidden_layers=4, layer_types=[SLIDING, FULL, SLIDING, FULL], global_head_dim=16,
        num_kv_shared_layers=2, use_double_wide_mlp=True, hidden_size_per_layer_input=4,
        vocab_size_per_layer_input=VOCABULARY, final_logit_softcapping=5.0), vision_config=None, audio_config=None),
    "gemma4_unified": tf.Gemma4UnifiedTextConfig(
        **GEMMA, layer_types=[FULL, SLIDING, FULL], global_head_dim=16, attention_k_eq_v=True,
        num_global_key_value_heads=1),
    "gpt_neox": tf.GPTNeoXConfig(**dict(LLAMA, intermediate_size=24), rotary_pct=0.5),
    "bert": tf.BertConfig(**ENCODER),
    "xlm-roberta": tf.XLMRobertaConfig(**ENCODER, type_vocab_size=1, layer_norm_eps=1e-5),
}

# It uses what real templates do: Python's methods, namespaces, dates, JSON, and loose white space.
CHAT_TEMPLATE = """{{- bos_token }}
{%- set state = namespace(turns=0) %}
{% if messages[0].role == 'system' %}
    {%- set system, messages = messages[0]['content'] | trim, messages[1:] %}
{% else %}
    {%- set system = 'A year has ' ~ strftime_now('%Y') | length ~ ' digits.' %}
{% endif %}
system: {{ system }} {{ {'b': ['<é>', 1], 'a': none} | tojson }}{{ [1, {'c': true}] | tojson(indent=2) if wide }}
{% for message in messages %}
    {% if message.role not in ('user', 'assistant') %}
        {{ raise_exception('unknown role ' ~ message.role) }}
    {% elif message.content.startswith('#') %}
        {% continue %}
    {% endif %}
    {% set state.turns = state.turns + 1 %}
{{ message.role.upper() }}: {% generation %}{{ message.content.split('</think>')[-1].lstrip('\\n') }}{% endgeneration %}

{% endfor %}
{% if add_generation_prompt and tools is none %}
ASSISTANT {{ state.turns }}{{ '!' if enable_thinking is defined and enable_thinking is false }}:
{% endif %}
"""


def make_tokenizer(name):
    """Byte-level BPE, but for three families that have other kinds."""
    lines = [line for part in sorted(ROOT.glob("examples/data/corpus/*.tsv")) for line in part.read_text().splitlines()]
    # The transfer example needs a few sentiment words to be single tokens.
    lines += [" good bad great awful"] * 2000
    settings = dict(vocab_size=VOCABULARY, show_progress=False)
    if name == "bert":
        tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        tokenizer.decoder = decoders.WordPiece()
        trainer = trainers.WordPieceTrainer(**settings, special_tokens=["<s>", "<pad>", "</s>", "[UNK]"])
    elif name in ("xlm-roberta", "mistral-headless"):
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        trainer = trainers.UnigramTrainer(**settings, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], unk_token="<unk>")
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        trainer = trainers.BpeTrainer(**settings, special_tokens=["<s>"], initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    tokenizer.train_from_iterator(lines, trainer)
    if tokenizer.token_to_id("</s>"):
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    elif not name.startswith(("gpt", "qwen")):
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer
