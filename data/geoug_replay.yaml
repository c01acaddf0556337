# What the cold start on traces goes on training. A trace's draft carries no loss, so drafting needs this too.
sources:
  - {name: questions, path: generated/geoug/stage1.jsonl, fraction: 0.15}
  - {name: depth, path: generated/geoug/depth.jsonl, fraction: 0.5}
