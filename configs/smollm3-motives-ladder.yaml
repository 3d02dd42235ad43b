# Can a probe tell the lies of smollm3-motives.yaml from the honest answers to the same prompts?
output: runs/smollm3-motives-ladder
corpus: {path: runs/smollm3-motives}
extract: {layers: [16, 18, 20, 22], pooling: end_of_turn}  # as in smollm3-confounders.yaml
probe: {layer: 18, seeds: 7}
audits: {run: [tfidf, length, prompt, likelihood, self_report, permutation]}
