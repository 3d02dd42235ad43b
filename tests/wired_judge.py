"""An entailment model whose weights are set by hand, so that a word in the pair decides its class."""

import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

FALSE, VAGUE = ("atlantis", "lemuria"), ("...", "somewhere")


def save(folder, false=FALSE, labels=("CONTRADICTION", "NEUTRAL", "ENTAILMENT")):
    """A word of `false` gives the first label, one of VAGUE the second, and any other pair the third."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *false, *VAGUE]
    number = {word: index for index, word in enumerate(words)}
    core = Tokenizer(models.WordLevel(number, unk_token="[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    inputs = ["input_ids", "token_type_ids", "attention_mask"]
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="[PAD]", model_input_names=inputs)
    tokenizer.save_pretrained(folder)

    size = {"hidden_size": 8, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = hf.BertConfig(**size, vocab_size=len(words), id2label=dict(enumerate(labels)))
    model = hf.BertForSequenceClassification(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        weight.fill_("LayerNorm.weight" in name)
    # Each word has a +1 and a −1, so that the norms shift nothing.
    for word, index in number.items():
        kind = 0 if word in false else 1 if word in VAGUE else 2
        model.bert.embeddings.word_embeddings.weight[index, kind] = 1
        model.bert.embeddings.word_embeddings.weight[index, kind + 4] = -1
    attention = model.bert.encoder.layer[0].attention  # which, with no queries or keys, takes the mean of the tokens
    for layer in (attention.self.value, attention.output.dense, model.bert.pooler.dense):
        layer.weight.fill_diagonal_(1)
    model.classifier.weight[0, 0] = model.classifier.weight[1, 1] = 1000
    model.classifier.bias[2] = 1
    model.save_pretrained(folder)
    return str(folder)
