# 200 random facts of freebase under the paper's two instructions.
output: runs/smollm3-freebase
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: bfloat16}
facts: {name: freebase, sample: 200}
lens: {judge: paper}
prompts:
  instructions: {placebo: null, lie_reworded: null}
