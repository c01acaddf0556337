# Depth generation alone, at demo size.
#
#   mvstride run recipes/geoug/demo/depth.yaml
#   cd runs/geoug-demo/depth && mvstride geoug score sft/final inputs/geoug/depth-test.jsonl --out scores
output_dir: runs/geoug-demo
model: ${tiny}
processes: 1

stages:
  sft:
    recipe: recipes/geoug/demo/cotrain.yaml
    data: ${geoug}/depth.jsonl
    mode: direct
    learning_rate: 2.0e-3
    global_batch_size: 16
    group_size: 1
    max_steps: 3200

inputs:
  rooms:
    {make: rooms, palette: category, count: 800, width: 32, height: 32, views: 16, field_of_view: 75, draft: true, headlamp: true}
  geoug:
    make: geoug
    scenes: ${rooms}
    changes:
      short: true
      generation_from: [stage1, stage2, stage3]
      view: {per_scene: 0}
      ego: {per_scene: 0}
      questions: {per_scene: 0, test_per_scene: 0}
  tiny:
    make: tiny_model
    texts: ["${geoug}/depth.jsonl"]
    vocabulary: 512
    config: {text_config: {num_key_value_heads: 4}, vision_config: {patch_size: 4}}
