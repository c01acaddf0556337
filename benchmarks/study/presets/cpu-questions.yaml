# One type of each level, in one wording. All three rest on tilt, which a tiny model can learn to see.
types: [camera_tilt, tilt_change, turn_direction]
per_scene: {level1: 16, level2: 20, level3: 48}
sub_questions: 0
wordings: 1
view_pairs: 240
splits: {test: 0, stage1: 0.68, stage2: 0.26, stage3: 0.06}
# These leave `turn_direction` almost only its form "Which way did the camera turn and tilt?".
filters: {max_turn: 85, sector_margin: 20}
# One view's tilt hints at the change, so the default balance would refuse nine in ten of these. Held-out
# questions keep the default.
balance: {candidates: 2, view: 1000000}
