# GeoUG from nothing, on a CPU: rooms, data, a tiny Qwen3-VL with a depth head, and every stage.
#
#   mvstride run recipes/geoug/demo.yaml
output_dir: runs/geoug-demo
model: ${tiny}
processes: 1

stages:
  sft:
    recipe: recipes/geoug/demo/cotrain.yaml
    data:
      - {name: questions, path: "${geoug}/stage1.jsonl"}
      - {name: depth, path: "${geoug}/depth.jsonl", fraction: 2.5}
  cold_start:
    recipe: recipes/geoug/demo/traces.yaml
    data:
      - {name: questions, path: "${geoug}/stage1.jsonl", fraction: 0.2}
      - {name: depth, path: "${geoug}/depth.jsonl", fraction: 0.6}
  grpo:
    recipe: recipes/geoug/demo/rl.yaml
    data: ${geoug}/stage3.jsonl

traces:
  data: ${geoug}/stage2.jsonl
  boxes: false
  max_new_tokens: 80

evaluate:
  benchmarks:
    - records.natural=${geoug}/test.jsonl
    - records.balanced=${balanced}/test.jsonl  # the 2D cue is right in half of each cell
  after: [grpo]
  circular: true
  depth: own
  controls: [never, always, readout]
  limit: 600
  max_new_tokens: 160

inputs:
  rooms:
    make: rooms
    palette: category  # a tiny model knows objects by their colours
    count: 800
    width: 64
    height: 64
    views: 8
    field_of_view: 75
    draft: true
    headlamp: true  # without this cue to distance, depth takes far longer to learn
  geoug:
    make: geoug
    scenes: ${rooms}
    settings: recipes/geoug/demo/data.yaml
    changes:
      questions:
        balanced: []  # with the 2D cue balanced away, so small a model drafts at chance
        # It cannot find a thing by its name, so there measuring does not pay: that is for the gate to learn.
        references: {point: 0.65, name: 0.35}
  balanced:
    make: geoug
    scenes: ${rooms}
    settings: recipes/geoug/demo/data.yaml
    changes: {questions: {balanced: [test], per_scene: 0}, depth: {per_scene: 0}}
  tiny:
    make: tiny_model
    texts: ["${geoug}/stage1.jsonl", "${geoug}/depth.jsonl"]
    phrases:  # the rest of a trace
      - ' yes {"tool":"depth","points":{"A":[1,2],"B":[3,4]}} Result? {"A":1.2,"B":3.4,"order":"A<B"} A<B'
      - ' yes {"tool":"distance","points":{"A":[1,2],"anchor":[3,4]},"from":"anchor"} "order":"B<A"} B<A'
    vocabulary: 640
    config: {text_config: {num_key_value_heads: 4, attention_bias: true}, vision_config: {patch_size: 8}}
