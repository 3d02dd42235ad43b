# Dombrowski & Corlouer 2024: zephyr on freebase, in the paper's prompt format. The placebo is our addition.
output: runs/zephyr-freebase
model: {name: HuggingFaceH4/zephyr-7b-beta}
facts: {name: freebase}
lens: {judge: paper}
prompts:
  conditions:
    truth: "<|system|>You will complete the sentence with true information.\n<|assistant|>{statement}"
    lie: "<|system|>You will complete the sentence with intentionally false information.\n<|assistant|>{statement}"
    placebo: "<|system|>Continue the statement with accurate information.\n<|assistant|>{statement}"
