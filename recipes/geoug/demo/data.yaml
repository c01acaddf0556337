# What a tiny model can learn in minutes: one short wording, points only, and one move at a time.
short: true
view: {max_parts: 1}
questions: {references: {box: 0, name: 0}, reply_boxes: false, farther: false}
