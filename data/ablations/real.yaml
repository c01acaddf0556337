# Stage 1's generated questions about captures of real rooms.
sources:
  - name: real
    path: ../generated/stage1.jsonl
    filter: {source: [arkitscenes, scannet, scannetpp, colmap]}
