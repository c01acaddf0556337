# Stage 2: Level III questions with reasoning chains. The paper has 18,978; `count` takes a sample.
sources:
  - name: generated
    path: generated/stage2.jsonl # mvstride generate SCENES... --out data/generated
