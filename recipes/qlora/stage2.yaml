# Stage 2 with QLoRA, for one 24 GB GPU. It needs the qlora extra.
# It continues the adapter of the stage before.
extends: ../lora/stage2.yaml
model: runs/qlora/stage1/final
output_dir: runs/qlora/stage2
load_in_4bit: true
