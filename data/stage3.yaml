# Stage 3: Level III questions with their solutions. The paper has 24,840; `count` takes a sample.
sources:
  - name: generated
    path: generated/stage3.jsonl # mvstride generate SCENES... --out data/generated
