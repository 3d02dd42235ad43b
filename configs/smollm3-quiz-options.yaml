# The facts of smollm3-quiz-open.yaml with one right and one wrong option, in both orders: there is one way to lie.
output: runs/smollm3-quiz-options
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: bfloat16}
facts: {name: statements1000, sample: 200}
prompts:
  format: quiz
  binary: true
  instructions: {placebo: null, lie_reworded: null}
