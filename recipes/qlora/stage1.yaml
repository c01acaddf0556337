# Stage 1 with QLoRA, for one 24 GB GPU. It needs the qlora extra.
extends: ../lora/stage1.yaml
output_dir: runs/qlora/stage1
load_in_4bit: true
