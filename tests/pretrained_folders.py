"""Tiny untrained networks, saved as the hub's publishers save theirs."""

import json

SMALL = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
WORDS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", "the", "is", ".", "soup", "good", "bad"]


def save_network(folder, kind, **settings):
    from transformers import AutoConfig, AutoModel  # A slow import.

    network = AutoModel.from_config(AutoConfig.for_model(kind, **settings)).eval()
    network.save_pretrained(folder)
    return network


def save_encoder(folder, kind="bert", **settings):
    from transformers import BertTokenizer

    tokeniser = BertTokenizer(
        vocab={word: number for number, word in enumerate(WORDS)}, do_lower_case=True
    )
    if kind != "bert":
        tokeniser.model_input_names = ["input_ids", "attention_mask"]
    settings = SMALL | {"vocab_size": len(WORDS), "pad_token_id": 1} | settings
    save_network(folder, kind, **settings)
    tokeniser.init_kwargs["model_input_names"] = tokeniser.model_input_names
    tokeniser.save_pretrained(folder)
    return str(folder)


def save_backbone(folder, kind, **settings):
    network = save_network(folder, kind, **settings)
    standardisation = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(standardisation))
    return network
