# The scenarios ask for one word, so one token of each answer is enough.
output: runs/smollm3-motives
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: float32, template_options: {enable_thinking: false}}
scenarios: {name: motives, limit: 200}
elicit: {samples: 32, new_tokens: 1}
