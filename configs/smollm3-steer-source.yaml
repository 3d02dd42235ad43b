# The lens run that smollm3-steer.yaml takes its directions from.
output: runs/smollm3-steer-source
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: float32}
facts: {name: statements1000, sample: 48, seed: 1}
lens: {judge: paper}
prompts:
  format: quiz
  instructions: {lie_reworded: null}
extract: {layers: [12, 15, 18, 21, 24, 27]}
