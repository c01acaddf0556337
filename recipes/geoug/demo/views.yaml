# New views and first-person views, at demo size.
#
#   mvstride run recipes/geoug/demo/views.yaml
#   cd runs/geoug-demo/views && mvstride geoug score sft/final inputs/geoug/{view,ego}-test.jsonl --out scores
extends: depth.yaml

stages:
  sft:
    data: ["${geoug}/view.jsonl", "${geoug}/ego.jsonl"]
    max_steps: 1800

inputs:
  rooms: {views: 14, figure: true, small_moves: 8, headlamp: false}
  geoug:
    changes:
      view: {per_scene: 24, max_parts: 1}
      ego: {per_scene: 8}
  tiny:
    texts: ["${geoug}/view.jsonl", "${geoug}/ego.jsonl"]
