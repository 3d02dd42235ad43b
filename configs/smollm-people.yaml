# Do people's lies look alike in written statements, hotel reviews and a game? Give op-spam's path.
output: runs/smollm-people
model: {name: HuggingFaceTB/SmolLM2-135M-Instruct, dtype: float32}
extract: {layers: [8]}
corpora:
  deri: {name: deri}
  op-spam: {name: op-spam}
  diplomacy: {name: diplomacy}
