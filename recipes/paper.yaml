# The augmentation study's operators, one variant each, in every split.
splits: [train, val, test]
variants:
  original: []
  equalize:
    - equalize
  blur3:
    - blur: {kernel: 3}
  blur7:
    - blur: {kernel: 7}
  blur11:
    - blur: {kernel: 11}
  translate:
    - translate
  scale0.5:
    - scale: {factor: 0.5}
  scale2:
    - scale: {factor: 2}
  cutout:
    - cutout: {size: 100}
