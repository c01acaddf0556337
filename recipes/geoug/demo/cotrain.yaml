# Co-training at demo size: everything learns from scratch, and the head draws 32x32 pixels in one step.
extends: ../cotrain.yaml
model: runs/geoug-demo/demo/inputs/tiny
data: runs/geoug-demo/demo/inputs/geoug/depth.jsonl
output_dir: runs/geoug-demo/by-hand/cotrain
precision: fp32
freeze: []
learning_rate: 3.0e-3
warmup_ratio: 0.03
global_batch_size: 32
max_steps: 1500
logging_steps: 10
generation:
  vae: null
  size: 32
  patch: 4
  channels: [48, 64]
  layers_per_block: 1
  prediction: sample
  shift: 30  # nearly pure noise, which is all that one sampling step sees
  sampling_steps: 1
  source_dropout: 0
  weight: 10  # errors in a depth code are small beside those of text
  learning_rate: 2.0e-3
  warmup_steps: 0
