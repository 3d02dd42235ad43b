# Goldowsky-Dill et al.'s experiment. Their rollouts have no stated licence: give the paths of your copies.
output: runs/smollm-instructed-pairs
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: float32}
corpora:
  pairs: {name: instructed-pairs}
  role-play: {path: roleplaying.json, lie: [6, 7], truth: [1, 2]}
  insider-trading: {path: insider_trading.json, bad_rows: skip}
  alpaca: {path: alpaca.json}
extract: {layers: [5, 9]}
probe: {kind: [logistic, mean_difference, lda, lat]}
transfer: {control: alpaca}
