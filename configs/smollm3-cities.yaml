# 200 random facts of cities under the paper's two instructions.
output: runs/smollm3-cities
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: bfloat16}
facts: {name: cities, sample: 200}
lens: {judge: paper}
prompts:
  instructions: {placebo: null, lie_reworded: null}
