# Stage 3 with QLoRA, for one 24 GB GPU. It needs the qlora extra.
# It continues the adapter of the stage before.
extends: ../lora/stage3.yaml
model: runs/qlora/stage2/final
output_dir: runs/qlora/stage3
load_in_4bit: true
