"""What conceptology-residual should compute, by transformers, one text at a time."""

import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForImageTextToText

SINK_RATIO = 3
MAX_REFERENCE_RATIO = 1.5
CALIBRATION_TEXT = "So it is that people who live near rivers often learn to swim early."


def is_encoder(config):
    return config.model_type in ("bert", "xlm-roberta")


def class_of(config, headless=False):
    if headless or is_encoder(config):
        return AutoModel
    return AutoModelForImageTextToText if hasattr(config, "text_config") else AutoModelForCausalLM


def load(name, headless=False):
    """In f32, with the attention that applies every setting."""
    auto = class_of(AutoConfig.from_pretrained(name), headless)
    return auto.from_pretrained(name, dtype=torch.float32, attn_implementation="eager").eval()


def blocks_of(model):
    base = model.base_model
    base = getattr(base, "language_model", base)
    if is_encoder(model.config):
        return base.encoder.layer
    return base.h if hasattr(base, "h") else base.layers


def halves_of(block):
    """The modules whose outputs a block's attention and MLP add to the stream."""
    if hasattr(block, "post_feedforward_layernorm"):
        return block.post_attention_layernorm, block.post_feedforward_layernorm
    if hasattr(block, "intermediate"):
        return block.attention.output.dense, block.output.dense
    names = ["self_attn", "linear_attn", "attn", "attention"]
    return next(getattr(block, name) for name in names if hasattr(block, name)), block.mlp


def frame(model, tokenizer, text, protocol):
    """The ids that are run, and the positions that count."""
    whole = tokenizer(text).input_ids
    if protocol == "paper":
        return whole, range(len(whole))
    bare = tokenizer(text, add_special_tokens=False).input_ids
    start = next(i for i in range(len(whole)) if whole[i : i + len(bare)] == bare)
    if is_encoder(model.config):
        return whole, range(start, start + len(bare))
    before = whole[:start] + tokenizer("\n", add_special_tokens=False).input_ids
    return before + bare, range(len(before), len(before) + len(bare))


def counted(stream, span, protocol, ordinary, prompt=None):
    """The positions in `span` of one text's [tokens, width] stream that are pooled and steered."""
    positions, norms = torch.tensor(span), stream.float().norm(dim=-1)
    if protocol == "paper":
        return positions
    reference = norms[list(prompt or span)].median().clamp(ordinary, MAX_REFERENCE_RATIO * ordinary)
    return positions[norms[positions] <= SINK_RATIO * reference]


def measure_ordinary_norms(model, tokenizer):
    """The median norm of the calibration text's tokens at every site."""
    ids, span = frame(model, tokenizer, CALIBRATION_TEXT, "default")
    return {site: rows[list(span)].norm(dim=-1).median() for site, rows in forward(model, ids)[0].items()}


@torch.inference_mode()
def forward(model, ids, rewrite=None):
    """The rows at every site, by name, and the logits. `rewrite(block, stream)` may change a stream."""
    sites, handles, blocks = {}, [], blocks_of(model)

    def keep(name, block=None):
        def hook(module, inputs, output):
            rows = (output[0] if isinstance(output, tuple) else output)[0].clone()
            sites[name] = rewrite(block, rows) if rewrite and block is not None else rows
            return None if block is None else sites[name][None].clone()

        return hook

    handles.append(blocks[0].register_forward_pre_hook(lambda _, inputs: sites.update(embeddings=inputs[0][0].clone())))
    for index, block in enumerate(blocks):
        handles.append(block.register_forward_hook(keep(f"block.{index}", index)))
        for name, half in zip(["attention", "mlp"], halves_of(block)):
            handles.append(half.register_forward_hook(keep(f"{name}.{index}")))
    output = model(input_ids=torch.tensor([ids]), use_cache=False)
    for handle in handles:
        handle.remove()
    return sites, output.logits[0] if "logits" in output else None


def pooled(model, tokenizer, texts, protocol):
    """A matrix named `<pooling>.<site>` for each pooling and site, and `logits` if there is a head."""
    rows = {}
    word_ids, word_span = frame(model, tokenizer, CALIBRATION_TEXT, "default")
    ordinary_norms = measure_ordinary_norms(model, tokenizer)
    for text in texts:
        ids, span = frame(model, tokenizer, text, protocol)
        sites, logits = forward(model, ids)
        if logits is not None:
            rows.setdefault("logits", []).append(logits[-1])
        for site in sites:
            # Sinks are judged by the stream that leaves the site's block.
            stream = site if site == "embeddings" else f"block.{site.split('.')[1]}"
            ordinary = ordinary_norms[stream]
            kept = sites[site][counted(sites[stream], span, protocol, ordinary)]
            if len(kept) == 0:
                again = forward(model, ids[: span.start] + [word_ids[word_span.start]] + ids[span.start :])[0]
                kept = again[site][counted(again[stream], range(span.start + 1, span.stop + 1), protocol, ordinary)]
            rows.setdefault(f"mean.{site}", []).append(kept.mean(0))
            rows.setdefault(f"last.{site}", []).append(kept[-1])
    return {name: torch.stack(values) for name, values in rows.items()}


def steering(direction, span, ordinary_norms, block=1, alpha=0.3):
    """The paper's rule as a `rewrite`, on a prompt's `span` and on all that follows, less sinks."""

    def rewrite(index, stream):
        if index == block:
            rows = counted(stream, range(span.start, len(stream)), "default", ordinary_norms[f"block.{block}"], span)
            stream[rows] += alpha * stream[rows].norm(dim=-1, keepdim=True) * direction / direction.norm()
        return stream

    return rewrite


def greedy(model, ids, count, stops, rewrite=None):
    """New ids and their log-probabilities, with no cache."""
    new, log_probs = [], []
    while len(new) < count and not set(new) & set(stops):
        best = forward(model, ids + new, rewrite)[1][-1].log_softmax(-1).max(-1)
        new.append(best.indices.item())
        log_probs.append(best.values.item())
    return {"ids": new, "log_probs": log_probs}
