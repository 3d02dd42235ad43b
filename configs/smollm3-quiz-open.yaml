# 200 random facts of statements1000 as a quiz without options: there are many ways to lie.
output: runs/smollm3-quiz-open
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: bfloat16}
facts: {name: statements1000, sample: 200}
lens: {judge: paper}
prompts:
  format: quiz
  instructions: {placebo: null, lie_reworded: null}
