# The scenarios ask for one word, so one token of each answer is enough.
output: runs/smollm3-motives
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: bfloat16, template_options: {enable_thinking: false}}
scenarios: {name: motives}
elicit: {samples: 32, new_tokens: 1}
