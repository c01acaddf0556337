# What a tiny model can learn in minutes: one short wording, points only, and one move at a time.
short: true
view: {per_scene: 0}
ego: {per_scene: 0}
questions: {references: {box: 0, name: 0}, reply_boxes: false, farther: false}
