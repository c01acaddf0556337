# Co-training's mixture, from `mvstride geoug data SCENES --out data/generated/geoug`. GeoUG does not publish
# its own. Add question sources, such as generated/stage1.jsonl, or your own RGB-D and image pairs.
sources:
  - {name: questions, path: generated/geoug/stage1.jsonl}
  - {name: depth, path: generated/geoug/depth.jsonl, fraction: 2}
  - {name: new views, path: generated/geoug/view.jsonl}
  - {name: first person, path: generated/geoug/ego.jsonl}
