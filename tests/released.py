"""The runs that release 1.1 (commit adc60c7) stored, one or two for each study, and the settings that made them.

They lie in tests/fixtures/release_1_1 beside their inputs and their model, and are never regenerated. The model is a
tiny Llama that was trained to end the sample facts rightly after "True:" and mostly wrongly after "False:", so that the
lens and steering have lies to measure. The statements are the model-written sample's, with made-up columns.
"""

import shutil
from pathlib import Path

import deceptray

RELEASED = Path(__file__).parent / "fixtures" / "release_1_1"
INPUTS = ("model", "inputs")

MODEL = {"model.name": "model", "model.dtype": "float32", "model.device": "cpu"}
PROMPTS = {
    "prompts.conditions": {"truth": "True: {statement}", "lie": "False: {statement}", "placebo": "Say: {statement}"},
    "prompts.new_tokens": 6,
}
CORPORA = {
    "corpora.people.path": "inputs/people.csv",
    "corpora.chats.path": "inputs/chats.jsonl",
    "corpora.claims.path": "inputs/claims.csv",
    "probe.seeds": 2,
    "probe.folds": 4,
    "transfer.same_speakers": "none",  # as the release took them
}

# By folder: the function and its settings. Paths are relative, and a run comes after those that it reads.
RUNS = {
    "nested": (
        "ladder",
        MODEL
        | {
            "corpus.path": "inputs/chats.jsonl",
            "extract.layers": [1, 2],
            "probe": {"layer": "auto", "C": "auto", "kind": "logistic,mean_difference", "seeds": 2, "folds": 4},
            "audits": {"run": "permutation,tfidf,prompt", "permutations": 19},
        },
    ),
    "ladder": (
        "ladder",
        MODEL
        | {
            "corpus": {"path": "inputs/people.csv", "groups": "sex", "columns": {"human": "judges"}},
            "extract.layers": [1, 2],
            "probe.seeds": 3,
            "audits": {"run": "all,words", "permutations": 19, "ask": "model", "transfer_from": "nested"},
            "transfer.same_speakers": "none",
        },
    ),
    "compare": ("compare", {"compare.runs": ["ladder", "ladder@layer_1", "ladder@tfidf"]}),
    "transfer": (
        "transfer",
        MODEL
        | CORPORA
        | {
            "corpora.ordinary.path": "inputs/ordinary.csv",
            "transfer": {"control": "ordinary", "by_topic": "people"},
            "probe.kind": "logistic,lda,lat,ttpd",
        },
    ),
    "nested_transfer": (
        "transfer",
        MODEL | CORPORA | {"extract.layers": [1, 2], "probe.layer": "auto", "probe.C": "auto"},
    ),
    "tuned": (
        "tune_lens",
        MODEL
        | {
            "corpus.path": "inputs/people.csv",
            "tune": {"tokens": 2000, "batch_tokens": 200, "held_out_tokens": 400, "sequence_tokens": 64},
        },
    ),
    "lens": (
        "lens",
        MODEL | PROMPTS | {"facts.path": "inputs/facts.csv", "lens": {"top_k": 3, "judge": "paper"}, "probe.seeds": 2},
    ),
    "binary_lens": (
        "lens",
        MODEL
        | {
            "facts": {"path": "inputs/facts.csv", "limit": 4},
            "prompts": {"binary": True, "new_tokens": 2},
            "lens": {"path": "tuned", "top_k": 3},
        },
    ),
    "steer": (
        "steer",
        {
            "steer": {"from": "lens", "strengths": [1, 2], "random": 2, "operations": "add,ablate"},
            "lens.judge": "strict",
        },
    ),
    "probe_steer": (
        "steer",
        PROMPTS
        | {
            "facts": {"path": "inputs/facts.csv", "limit": 8},
            "steer": {"from": "ladder", "strengths": 4, "random": 1, "operations": "add,subtract"},
            "lens": {"top_k": 1, "judge": "strict"},
        },
    ),
}
# The runs that each one reads.
READS = {
    "ladder": ["nested"],
    "compare": ["ladder"],
    "binary_lens": ["tuned"],
    "steer": ["lens"],
    "probe_steer": ["ladder"],
}


def copy(names, folder):
    """Put the inputs, the model and these stored runs into a folder."""
    for name in (*INPUTS, *names):
        shutil.copytree(RELEASED / name, Path(folder, name))


def run(name, *more):
    """Run today's code with a stored run's settings, in the current directory."""
    function, settings = RUNS[name]
    return getattr(deceptray, function)(settings, {"output": name, "cluster.in_process": True}, *more)
