# No right angles: cut corners, a round bay and a thin partition.
size: [1000, 1000]
walls:
  - {from: [500, 1000], to: [500, 720], thickness: 18}
blocks:
  - {centre: [0, 0], size: [350, 350], angle: 45}
  - {centre: [1000, 0], size: [350, 350], angle: 45}
  - {centre: [0, 1000], size: [350, 350], angle: 45}
  - {centre: [1000, 1000], size: [350, 350], angle: 45}
cylinders:
  - {centre: [500, 0], radius: 140}
