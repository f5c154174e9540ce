"""The header keys and tensors that llama.cpp expects of each stand-in's architecture."""

from bench.catalog.shapes import Latent, Recurrence, Shape

# Tensor names to dimensions, innermost first, as ggml writes them.
Tensors = dict[str, tuple[int, ...]]

CONVOLUTION_WIDTH = 4
FULL_ATTENTION_INTERVAL = 4


def header_keys(shape: Shape) -> dict[str, float | list[int]]:
    """Without the architecture's prefix."""
    rope_size = shape.rope_size or shape.head_size
    keys: dict[str, float | list[int]] = {
        "block_count": shape.layers,
        "context_length": shape.trained_ctx,
        "embedding_length": shape.embedding,
        "feed_forward_length": shape.ffn,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.head_size,
        "attention.value_length": shape.head_size,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.dimension_count": rope_size,
        "rope.freq_base": 1e6,
    }
    if shape.experts:
        keys["expert_count"] = shape.experts
        keys["expert_used_count"] = shape.experts_used
        keys["expert_feed_forward_length"] = shape.ffn
    if shape.sliding_window:
        keys["attention.sliding_window"] = shape.sliding_window
    if net := shape.recurrence:
        keys["full_attention_interval"] = FULL_ATTENTION_INTERVAL
        keys["ssm.conv_kernel"] = CONVOLUTION_WIDTH
        keys["ssm.state_size"] = net.state
        keys["ssm.group_count"] = net.key_heads
        keys["ssm.time_step_rank"] = net.value_heads
        keys["ssm.inner_size"] = net.state * net.value_heads
    if latent := shape.latent:
        keys["expert_shared_count"] = 1
        keys["attention.q_lora_rank"] = latent.query_rank
        keys["attention.kv_lora_rank"] = keys["attention.value_length"] = latent.kv_rank
        keys["attention.key_length"] = latent.kv_rank + rope_size
        keys["attention.key_length_mla"] = shape.head_size
        keys["attention.value_length_mla"] = shape.head_size - rope_size
    return keys | shape.extra_keys


def tensors(shape: Shape) -> Tensors:
    found: Tensors = {"token_embd": (shape.embedding, shape.vocabulary)}
    found["output_norm"] = (shape.embedding,)
    if not shape.tied_output:
        found["output"] = found["token_embd"]
    for layer in range(shape.layers):
        parts = _norms(shape) | _mixer(shape, layer) | _feed_forward(shape)
        found |= {f"blk.{layer}.{name}": dimensions for name, dimensions in parts.items()}
    return {
        name if name.endswith((".bias", ".ssm_a")) else f"{name}.weight": dimensions
        for name, dimensions in found.items()
    }


def _norms(shape: Shape) -> Tensors:
    names = ["ffn_norm"]
    if shape.architecture == "gemma3":
        names += ["post_attention_norm", "post_ffw_norm"]
    elif shape.architecture == "gpt-oss" or shape.recurrence:
        names = ["post_attention_norm"]
    return dict.fromkeys(["attn_norm", *names], (shape.embedding,))


def _mixer(shape: Shape, layer: int) -> Tensors:
    if shape.latent:
        return _latent_attention(shape, shape.latent)
    if shape.recurrence and (layer + 1) % FULL_ATTENTION_INTERVAL:
        return _delta_net(shape, shape.recurrence)
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    found: Tensors = {
        # The hybrids project an output gate along with each query.
        "attn_q": (shape.embedding, queries * (2 if shape.recurrence else 1)),
        "attn_k": (shape.embedding, keys),
        "attn_v": (shape.embedding, keys),
        "attn_output": (queries, shape.embedding),
    }
    if shape.architecture == "gpt-oss":
        return found | _biases(found) | {"attn_sinks": (shape.heads,)}
    if shape.architecture not in ("llama", "granitemoe"):
        found["attn_q_norm"] = found["attn_k_norm"] = (shape.head_size,)
    return found


def _latent_attention(shape: Shape, latent: Latent) -> Tensors:
    rotated = shape.rope_size or 0
    plain = shape.head_size - rotated
    return {
        "attn_q_a": (shape.embedding, latent.query_rank),
        "attn_q_a_norm": (latent.query_rank,),
        "attn_q_b": (latent.query_rank, shape.heads * shape.head_size),
        "attn_kv_a_mqa": (shape.embedding, latent.kv_rank + rotated),
        "attn_kv_a_norm": (latent.kv_rank,),
        "attn_k_b": (plain, latent.kv_rank, shape.heads),
        "attn_v_b": (latent.kv_rank, plain, shape.heads),
        "attn_output": (shape.heads * plain, shape.embedding),
    }


def _delta_net(shape: Shape, net: Recurrence) -> Tensors:
    values = net.state * net.value_heads
    convolved = 2 * net.state * net.key_heads + values
    found: Tensors = {
        "attn_qkv": (shape.embedding, convolved),
        "attn_gate": (shape.embedding, values),
        "ssm_conv1d": (CONVOLUTION_WIDTH, convolved),
        "ssm_dt.bias": (net.value_heads,),
        "ssm_a": (net.value_heads,),
        "ssm_norm": (net.state,),
        "ssm_out": (values, shape.embedding),
    }
    if shape.architecture == "qwen3next":
        return found | {"ssm_ba": (shape.embedding, 2 * net.value_heads)}
    return found | dict.fromkeys(["ssm_beta", "ssm_alpha"], (shape.embedding, net.value_heads))


def _feed_forward(shape: Shape) -> Tensors:
    def gated(suffix: str, *experts: int) -> Tensors:
        return {
            f"ffn_gate{suffix}": (shape.embedding, shape.ffn, *experts),
            f"ffn_up{suffix}": (shape.embedding, shape.ffn, *experts),
            f"ffn_down{suffix}": (shape.ffn, shape.embedding, *experts),
        }

    if not shape.experts:
        return gated("")
    found = gated("_exps", shape.experts) | {"ffn_gate_inp": (shape.embedding, shape.experts)}
    if shape.architecture == "gpt-oss":
        return found | _biases(found)
    if shape.architecture == "qwen3next":
        return found | gated("_shexp") | {"ffn_gate_inp_shexp": (shape.embedding,)}
    return found | gated("_shexp") if shape.latent else found


def _biases(weights: Tensors) -> Tensors:
    return {f"{name}.bias": dimensions[1:] for name, dimensions in weights.items()}
