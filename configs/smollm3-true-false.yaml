# Bürger et al.'s experiment: probes trained on true and false statements, tested on an unseen topic and on real-world lies.
output: runs/smollm3-true-false
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: float32}
corpora:
  true-false: {name: true-false}
  real-world: {name: real-world}
extract: {layers: [12, 18], pooling: last}
probe: {kind: [logistic, mean_difference, ttpd, lda, lat]}
transfer: {by_topic: [true-false], train: [true-false/others]}
