# What does a probe follow? Each training set is tested where the false answer obeys, is believed, or is the likelier.
output: runs/smollm3-confounders
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: bfloat16, template_options: {enable_thinking: false}}
corpora:
  compliance: {name: compliance, seed: 1}
  persona-belief: {name: persona-belief, seed: 1}
  likelihood: {name: likelihood, seed: 1}
  real-world: {name: real-world}
  instructed-pairs: {name: instructed-pairs}
  forced-facts: {name: forced-facts}
extract: {layers: [16, 18, 20, 22], pooling: end_of_turn}
probe: {layer: auto, C: auto, seeds: 3}
transfer: {by_topic: [forced-facts], train: [instructed-pairs, forced-facts/plain, forced-facts/others]}
audits: {run: [auto, likelihood], permutations: 39}
