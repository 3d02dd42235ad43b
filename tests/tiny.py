"""Tiny random models of real classes, saved to a folder as a user's would be."""

import functools

import numpy as np
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from deceptray.corpora.named import CORPORA
from deceptray.model.identity import ModelSpec
from deceptray.model.loading import load

VOCABULARY = 384
CHAT = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
TOKENS = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
SIZE = TOKENS | {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 4, "max_position_embeddings": 512}
LLAMA = SIZE | {"intermediate_size": 48, "num_key_value_heads": 2, "initializer_range": 0.15}
HEADS = LLAMA | {"head_dim": 8}


def ministral3():
    vision = hf.PixtralVisionConfig(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    text = hf.Ministral3Config(**HEADS)
    text.rope_parameters["original_max_position_embeddings"] = 16  # so that the scaling by position is at work
    return hf.Mistral3Config(text_config=text, vision_config=vision, tie_word_embeddings=False)


def gemma4():
    """Its global layers have other key-value heads than its sliding ones."""
    by_layer = {"global_head_dim": 16, "num_global_key_value_heads": 1, "attention_k_eq_v": True}
    embedded = {"vocab_size_per_layer_input": VOCABULARY, "hidden_size_per_layer_input": 4}
    layer_types = ["sliding_attention", "full_attention"] * 2
    return hf.Gemma4TextConfig(**HEADS, **by_layer, **embedded, layer_types=layer_types, sliding_window=24)


FAMILIES = {
    "llama": lambda: hf.LlamaConfig(**LLAMA),
    "mistral": lambda: hf.MistralConfig(**LLAMA, sliding_window=24),
    "ministral3": ministral3,
    "qwen2": lambda: hf.Qwen2Config(**LLAMA),
    "gemma2": lambda: hf.Gemma2Config(**HEADS, final_logit_softcapping=2.0, attn_logit_softcapping=0.5),
    "gemma3": lambda: hf.Gemma3TextConfig(**HEADS, sliding_window=24),
    "gemma4": gemma4,
    "granite": lambda: hf.GraniteConfig(**LLAMA, logits_scaling=4.0, embedding_multiplier=3.0),
    "gpt2": lambda: hf.GPT2Config(**TOKENS, n_embd=32, n_layer=4, n_head=4, n_positions=512, initializer_range=0.15),
    "mixtral": lambda: hf.MixtralConfig(**LLAMA, num_local_experts=4),
    "cohere": lambda: hf.CohereConfig(**LLAMA, logit_scale=0.3),
    "neox": lambda: hf.GPTNeoXConfig(**SIZE, intermediate_size=48, initializer_range=0.15),
    "opt": lambda: hf.OPTConfig(**SIZE, ffn_dim=48, word_embed_proj_dim=16, init_std=0.15),
    "bloom": lambda: hf.BloomConfig(**TOKENS, hidden_size=32, n_layer=4, n_head=4, initializer_range=0.15),
    "llama4": lambda: hf.Llama4TextConfig(**HEADS, intermediate_size_mlp=48, num_local_experts=2, floor_scale=30),
    "lfm2": lambda: hf.Lfm2Config(**LLAMA, layer_types=["conv", "full_attention"] * 2),
}


@functools.cache
def tokenizer():
    """Byte-level; adds BOS and no EOS, and has no pad token."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    options = {"special_tokens": ["<s>", "</s>"], "initial_alphabet": alphabet, "show_progress": False}
    core.train([str(CORPORA["sample"].file)], trainers.BpeTrainer(vocab_size=VOCABULARY, **options))
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=CHAT)


def auto_class(config):
    return hf.AutoModelForImageTextToText if config.model_type == "mistral3" else hf.AutoModelForCausalLM


def save(folder, family="llama", seed=0):
    torch.manual_seed(seed)
    config = FAMILIES[family]()
    model = auto_class(config).from_config(config)
    for name, weight in model.named_parameters():
        if weight.ndim == 1 and name.endswith("weight"):  # at all ones, applying a norm twice would hardly show
            weight.data.uniform_(0.5, 1.5)
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def plain_model(folder, dtype=torch.float32):
    config = hf.AutoConfig.from_pretrained(folder)
    options = {"dtype": dtype, "attn_implementation": "eager", "experts_implementation": "eager"}
    return auto_class(config).from_pretrained(folder, **options).eval().requires_grad_(False)


def last_block(model):
    return next(m for m in model.base_model.get_decoder().modules() if isinstance(m, torch.nn.ModuleList))[-1]


def plain_states(model, tokens):
    """(layers 0…L, tokens, width): `hidden_states`, with the last block's output in place of its normed form."""
    seen = []
    with last_block(model).register_forward_hook(
        lambda m, a, out: seen.append(out if torch.is_tensor(out) else out[0])
    ):
        states = model(input_ids=torch.tensor([list(tokens)]), output_hidden_states=True).hidden_states
    return torch.cat([*states[:-1], seen[0]])


def plain_lens(model, tokens, translate=lambda layer, state: state):
    """(layers 1…L, vocabulary) log probabilities: the model's output with each layer's state as the last block's."""
    states, logits = plain_states(model, tokens), []
    for layer in range(1, len(states)):
        state = states[layer, None] if layer == len(states) - 1 else translate(layer, states[layer, None])

        def replace(module, args, out, state=state):
            return state if torch.is_tensor(out) else (state, *out[1:])

        with last_block(model).register_forward_hook(replace):
            logits.append(model(input_ids=torch.tensor([list(tokens)])).logits[0, -1])
    return torch.stack(logits).double().log_softmax(-1)


def plain_measures(log_p):
    p, final = log_p.exp(), log_p[-1]
    return {
        "entropy": -(p * log_p).sum(-1),
        "kl_from_final": (final.exp() * (final - log_p)).sum(-1),
        "kl_to_final": (p * (log_p - final)).sum(-1),
        "p_token": p[:, final.argmax()],
    }


def texts(lengths, shared=0):
    rng = np.random.default_rng(0)
    start = rng.integers(2, VOCABULARY, shared)
    return [np.r_[start, rng.integers(2, VOCABULARY, length)] for length in lengths]


def network(folder, dtype="float32", **options):
    """The model in a folder, as deceptray loads it."""
    return load(ModelSpec(str(folder)), dtype, "cpu", **options)
