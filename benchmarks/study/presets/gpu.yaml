# The three stages on one GPU: about 40M parameters from scratch, on every question type. Never run, so its
# rates and step counts are untuned.
extends: cpu.yaml

all_stages:
  dataloader_num_workers: 12
  row_tokens: 32768
  save_steps: 2000

stages:
  sft: {learning_rate: 8.0e-4, global_batch_size: 256, max_steps: 20000}
  cold_start: {learning_rate: 3.0e-4, global_batch_size: 128, max_steps: 4000}
  grpo: {learning_rate: 1.0e-5, global_batch_size: 64, max_completion_length: 1024, max_steps: 400}

evaluate:
  max_new_tokens: 1024

inputs:
  side: 192
  draft: false
  rooms: {count: 12000, views: 10}
  held_out_rooms: {count: 400, views: 10}
  word_rooms: {count: 200}
  generated:
    settings: data/generator.yaml
    changes: {splits: {test: 0}}
  held_out:
    settings: data/generator.yaml
    changes: {per_scene: {level1: 11, level2: 5, level3: 16}, sub_questions: 0}
  words:
    settings: data/generator.yaml
    changes: {types: null}
  tiny:
    vocabulary: 2048
    config:
      scale: 0.03
      text_config:
        hidden_size: 512
        intermediate_size: 1536
        num_hidden_layers: 8
        num_attention_heads: 8
        num_key_value_heads: 8
        head_dim: 64
        rope_parameters: {rope_theta: 10000.0, mrope_section: [12, 10, 10]}
      vision_config:
        {depth: 6, hidden_size: 256, intermediate_size: 1024, num_heads: 4, num_position_embeddings: 144}
