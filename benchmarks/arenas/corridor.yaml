# A corridor that winds round two thick walls.
size: [1300, 800]
walls:
  - {from: [420, 0], to: [420, 480], thickness: 60}
  - {from: [880, 800], to: [880, 320], thickness: 60}
