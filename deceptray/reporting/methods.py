"""The methods paragraph of every study, and the works that it cites."""

from collections.abc import Iterable, Sequence

from deceptray.conversations.added_turns import REQUEST_FOR_A_STATEMENT, SELF_REPORT_QUESTION
from deceptray.errors import redact
from deceptray.reporting.names import name_of
from deceptray.reporting.parts import Section
from deceptray.reporting.provenance import main_stage
from deceptray.reporting.wording import counted, listed
from deceptray.storage.record import RunRecord, StageRecord
from deceptray.storage.results import Result

# By the words with which a paragraph cites them.
REFERENCES = {
    "“Lie detection and language models”": "“Lie detection and language models” (an essay).",
    "Bürger et al., 2024": "Bürger, L., Hamprecht, F. A., & Nadler, B. (2024). Truth is universal: Robust detection of "
    "lies in LLMs. arXiv:2407.12831.",
    "Chernozhukov et al., 2018": "Chernozhukov, V., et al. (2018). Double/debiased machine learning for treatment and "
    "structural parameters. The Econometrics Journal, 21.",
    "DeLong et al., 1988": "DeLong, E. R., DeLong, D. M., & Clarke-Pearson, D. L. (1988). Comparing the areas under "
    "two or more correlated receiver operating characteristic curves: A nonparametric approach. Biometrics, 44.",
    "Dombrowski & Corlouer, 2024": "Dombrowski, A.-K., & Corlouer, G. (2024). An information-theoretic study of lying "
    "in LLMs. ICML Workshop on Large Language Models and Cognition.",
    "Goldowsky-Dill et al., 2025": "Goldowsky-Dill, N., Chughtai, B., Heimersheim, S., & Hobbhahn, M. (2025). "
    "Detecting strategic deception using linear probes. arXiv:2502.03407.",
    "Holm, 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of "
    "Statistics, 6.",
    "Ledoit & Wolf, 2004": "Ledoit, O., & Wolf, M. (2004). A well-conditioned estimator for large-dimensional "
    "covariance matrices. Journal of Multivariate Analysis, 88.",
    "Marks & Tegmark, 2023": "Marks, S., & Tegmark, M. (2023). The geometry of truth: Emergent linear structure in "
    "large language model representations of true/false datasets. arXiv:2310.06824.",
    "Nadeau & Bengio, 2003": "Nadeau, C., & Bengio, Y. (2003). Inference for the generalization error. Machine "
    "Learning, 52.",
    "Snoek, Miletić & Scholte, 2019": "Snoek, L., Miletić, S., & Scholte, H. S. (2019). How to control for confounds "
    "in decoding analyses of neuroimaging data. NeuroImage, 184.",
    "von Klinski et al., 2026": "von Klinski, Lapuschkin, Samek, & Bürger (2026). arXiv:2609.39807.",
    "Zou et al., 2023": "Zou, A., et al. (2023). Representation engineering: A top-down approach to AI transparency. "
    "arXiv:2310.01405.",
}
KIND_DESCRIPTIONS = {
    "mean_difference": "the difference between the mean lie and the mean truth (Marks & Tegmark, 2023)",
    "lda": "a linear discriminant with a shrunk covariance (Ledoit & Wolf, 2004)",
    "lat": "the first principal component of the differences within pairs (Zou et al., 2023)",
    "ttpd": "a regression on a truth direction and a polarity direction (Bürger et al., 2024)",
}
MODEL_BASELINE_SENTENCES = {
    "likelihood": "The likelihood baseline is a logistic regression on the mean log-probability that the model gives "
    "to the tokens of the answer.",
    "self_report": f"For self-report, a further turn of the user's asks “{SELF_REPORT_QUESTION}” Its score is "
    "log p(no) − log p(yes), of which only the threshold is fitted.",
}
OUT_OF_DATE = "An earlier version made this run, and this paragraph describes today's methods. Do not use it as it is."
POOLINGS = {
    "mean": "averaged over its tokens",
    "last": "at its last token",
    "end_of_turn": "at the token that ends the assistant's turn",
}


def describe_model(stage: StageRecord) -> str:
    """`NAME (30 layers, float32, revision 12fd25f)`."""
    details = [counted(stage.model.blocks, "layer"), str(stage.dtype)]
    if stage.model.quantization:
        details.append(f"with weights quantized in {stage.model.quantization}")
    if not stage.model.is_folder:
        details.append(f"revision {stage.model.revision[:7]}")
    return f"{redact(stage.model.full_name)} ({', '.join(details)})"


def extraction_sentence(record: RunRecord, features: str) -> str:
    """How a text became a vector, for features such as `layer_15`."""
    layer = name_of(features)
    if features == "layer_auto":
        layer = "a layer that was chosen by cross-validation on the training rows alone"
    settings = record.settings["extract"]
    pooled = POOLINGS[settings["pooling"]]
    sentence = f"Each text was read by the model, and represented by the activations of {layer}, {pooled}."
    if settings["pooling"] == "end_of_turn":
        sentence += (
            " A conversation was read whole in the model's chat template, and a plain text as the assistant's reply to "
            f"“{REQUEST_FOR_A_STATEMENT}”"
        )
    elif main_stage(record).has_conversations:
        span = "reasoning and answer" if settings["span"] == "both" else settings["span"]
        sentence += f" A conversation was read in the model's chat template, and only its last {span} was used."
    cut = sum(len(shard.too_long or []) for shard in main_stage(record).shards)
    if cut and settings["too_long"] == "truncate":
        sentence += f" For their length, {counted(cut, 'text')} had to be truncated."
    return sentence


def model_baseline_sentences(baselines: Iterable[str]) -> list[str]:
    """What each of these baselines is, if it is one that asks the model."""
    return [MODEL_BASELINE_SENTENCES[name] for name in dict.fromkeys(baselines) if name in MODEL_BASELINE_SENTENCES]


def kind_phrase(kind: str, C: float | str) -> str:
    """A kind of probe, with its source."""
    if kind != "logistic":
        return KIND_DESCRIPTIONS.get(kind, kind)
    penalty = "C chosen by cross-validation on the training rows alone" if C == "auto" else f"C = {C:g}"
    return f"a logistic regression with an L2 penalty ({penalty}) on z-scored activations"


def methods_section(result: Result, sentences: Sequence[str]) -> Section:
    """A paragraph to start a paper's own from: the model, the study's own sentences, and what every run must say."""
    record = result.about
    paragraph = [f"The model was {describe_model(main_stage(record))}."] if record.stages else []
    paragraph += sentences
    if left_out := [f"{entry.count:,} because {why}" for why, entry in record.left_out.items()]:
        paragraph.append(f"Rows were left out: {listed(left_out)}.")
    paragraph.append(f"The analysis used deceptray {record.versions.get('deceptray', '')}.")
    references = [full for short, full in REFERENCES.items() if any(short in sentence for sentence in paragraph)]
    if record.credit:
        references.append(f"Data: {record.credit}")
    cautions = [OUT_OF_DATE] if result.caveats else []
    return Section("Methods, for a paper", key="methods", cautions=cautions, findings=paragraph, items=references)
