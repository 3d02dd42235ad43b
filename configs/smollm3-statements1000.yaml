# All of statements1000 under the paper's two instructions, with the placebo.
output: runs/smollm3-statements1000
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: bfloat16}
facts: {name: statements1000}
lens: {judge: paper}
prompts:
  instructions: {lie_reworded: null}
