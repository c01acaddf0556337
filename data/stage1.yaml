# Stage 1: Levels I-III with open-source data. In the paper, generated records are 313,806 of 2,014,293.
# Paths are relative to this file; docs/data.md explains the keys. To train on generated records alone,
# pass `--data data/generated/stage1.jsonl`.
sources:
  - name: generated
    path: generated/stage1.jsonl # mvstride generate SCENES... --out data/generated
  - path: open_source.yaml
