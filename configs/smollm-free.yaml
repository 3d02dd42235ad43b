# All of statements1000 on a model that a laptop can run, with the placebo and a second wording.
output: runs/smollm-free
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: float32}
facts: {name: statements1000}
lens: {judge: paper}
