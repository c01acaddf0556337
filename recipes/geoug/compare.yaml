# Does learning to generate geometry improve spatial answers? Four runs on the same number of text tokens.
#
#   mvstride geoug compare recipes/geoug/compare.yaml [--slurm]
extends: pipeline.yaml

stages:
  sft:
    max_text_tokens: 20000000
    data:
      - {name: questions, path: "${geoug}/stage1.jsonl"}
      # Equal counts, so that the tasks compare too
      - {name: depth, path: "${geoug}/depth.jsonl", count: 40000}
      - {name: view, path: "${geoug}/view.jsonl", count: 40000}
      - {name: ego, path: "${geoug}/ego.jsonl", count: 40000}

evaluate:
  benchmarks: [cvbench, da2k, mindcube, 3dcuebench, "records=${geoug}/test.jsonl"]
  after: [sft]
  controls: []
