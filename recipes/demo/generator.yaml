# Few types in one wording, on few pairs of views: what a tiny model can learn in minutes.
types: [camera_tilt, object_bearing, camera_turn, turn_direction]
per_scene: {camera_tilt: 4, object_bearing: 3, level2: 4, level3: 4}
sub_questions: 0
wordings: 1
styles: [ego]
view_pairs: 4
splits: {test: 0.1, stage1: 0.7, stage2: 0.2, stage3: 0.1}
