# The comparison of generation tasks, at demo size.
#
#   mvstride geoug compare recipes/geoug/demo/compare.yaml
extends: ../demo.yaml

stages:
  sft:
    max_steps: null
    max_text_tokens: 350000
    data:
      - {name: questions, path: "${geoug}/stage1.jsonl"}
      # About half as many of each as there are questions
      - {name: depth, path: "${geoug}/depth.jsonl", fraction: 2.5}
      - {name: view, path: "${geoug}/view.jsonl", fraction: 2.5}
      - {name: ego, path: "${geoug}/ego.jsonl", fraction: 4.5}

evaluate: {benchmarks: ["records=${geoug}/test.jsonl"], after: [sft], controls: [], limit: null}

inputs:
  rooms: {count: 400, figure: true, small_moves: 4}
  geoug:
    changes:
      view: {per_scene: 24, max_parts: 1}
      ego: {per_scene: 24}
      questions: {references: {name: 0}}
  tiny:
    texts: ["${geoug}/stage1.jsonl", "${geoug}/depth.jsonl", "${geoug}/view.jsonl", "${geoug}/ego.jsonl"]
