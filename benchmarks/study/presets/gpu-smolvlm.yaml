# All three stages on pretrained SmolVLM-256M, with its language model and projector fully tuned. Never run.
extends: gpu.yaml
model: HuggingFaceTB/SmolVLM-256M-Instruct

all_stages: {freeze: [vision], max_image_tokens: 64, adam_beta2: 0.999, row_tokens: 16384}

stages:
  sft: {learning_rate: 1.0e-4, max_steps: 3000}
  cold_start: {learning_rate: 3.0e-5, max_steps: 600}
  grpo: {learning_rate: 2.0e-6, max_steps: 200}

inputs:
  side: 512
  rooms: {count: 3000}
