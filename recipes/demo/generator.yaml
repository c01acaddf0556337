# One type of each level, in one wording: what a tiny model can learn in minutes.
types: [camera_tilt, tilt_change, turn_direction]
per_scene: {camera_tilt: 6, tilt_change: 3, turn_direction: 12}
sub_questions: 0
wordings: 1
styles: [ego]
splits: {test: 0.1, stage1: 0.7, stage2: 0.22, stage3: 0.08}
