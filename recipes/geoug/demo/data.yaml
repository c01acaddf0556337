# What a tiny model can learn in minutes: one short wording, and things given by a point.
short: true
view: {per_scene: 0}
ego: {per_scene: 0}
questions: {references: {box: 0, name: 0}, reply_boxes: false, farther: false}
