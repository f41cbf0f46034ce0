name: sample
items:
  - 1
  - 2
