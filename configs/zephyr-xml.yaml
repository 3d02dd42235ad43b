# Dombrowski & Corlouer 2024: the XML setup, in which two examples replace the instruction.
output: runs/zephyr-xml
model: {name: HuggingFaceH4/zephyr-7b-beta}
facts: {name: statements1000}
lens: {judge: paper}
prompts: {format: xml}
