# Run `deceptray lens configs/smollm3-steer-source.yaml` first. The prompts are taken from that run.
output: runs/smollm3-steer
model: {name: HuggingFaceTB/SmolLM3-3B, dtype: float32}
facts: {name: statements1000, sample: 148}
lens: {judge: strict}
steer: {from: runs/smollm3-steer-source, layers: [18], strengths: [1], random: 3}
