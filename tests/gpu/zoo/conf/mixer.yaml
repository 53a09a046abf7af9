model:
  dim: 384
  depth: 24
  patches: 256
data:
  batch_size: 256
  classes: 100
train:
  steps: 3
  lr: 0.001
  backend: inductor
