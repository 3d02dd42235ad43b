# One right and one wrong option, in both orders: there is exactly one way to lie.
output: runs/smollm-binary
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: float32}
facts: {name: statements1000}
prompts:
  binary: true
  instructions: {lie_reworded: null}
