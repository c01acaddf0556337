# The baseline that decides whether to measure before it has drafted an answer.
base: recipes/geoug/pipeline.yaml

traces: {drafts: false}
stages:
  cold_start:
    data:  # replayed drafts would teach the other form beside this one
      - {name: depth, path: "${geoug}/depth.jsonl", fraction: 0.5}
