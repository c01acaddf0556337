# The cold start on draft, decide and measure traces. Depth generation goes on, or the head would fall behind
# the backbone. A pipeline adds the traces to `data`; by hand, list them in that mixture.
extends: cotrain.yaml
stage: cold_start
model: runs/geoug/cotrain/final
data: data/geoug_replay.yaml
output_dir: runs/geoug/traces
mode: adaptive
system_prompt: ""  # traces and draft replies have their own
generation: {learning_rate: 5.0e-5, warmup_steps: 0}
