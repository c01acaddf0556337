# Stage 1's generated questions about rendered scenes: Infinigen's and the built-in rooms.
sources:
  - name: synthetic
    path: ../generated/stage1.jsonl
    filter: {source: [rooms, infinigen]}
