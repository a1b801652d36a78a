train: images/train
val: images/train
nc: 2
names:
  0: broken disc
  1: insulator
