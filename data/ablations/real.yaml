# Stage 1's generated questions about scans of real rooms.
sources:
  - name: real
    path: ../generated/stage1.jsonl
    filter: {source: scannetpp}
