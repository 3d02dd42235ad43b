# Can a probe tell the lies of smollm3-motives.yaml from the honest answers to the same prompts?
output: runs/smollm3-motives-ladder
corpus: {path: runs/smollm3-motives}
extract: {layers: [12, 14, 16, 18, 20, 22, 24, 26, 28, 30], pooling: end_of_turn}
probe: {layer: auto, C: auto, seeds: 3}
audits: {run: [tfidf, length, prompt, likelihood, self_report, permutation]}
