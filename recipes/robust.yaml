# For training: strings at any angle and distance, in any light and focus.
splits: [train]
variants:
  original: []
  # Unturned copies keep the boxes as they were drawn.
  upright:
    - flip: {direction: horizontal, p: 0.5}
    - scale: {factor: {range: [0.5, 1.2]}}
    - translate
    - light: {brightness: {range: [0.7, 1.3]}, gamma: {range: [0.7, 1.4]}}
    - blur: {kernel: {choice: [3, 7, 11]}, p: 0.3}
  turned:
    copies: 4
    steps:
      - flip: {direction: horizontal, p: 0.5}
      - rotate: {angle: {range: [-180, 180]}}
      - scale: {factor: {range: [0.5, 1.5]}}
      - translate: {p: 0.5}
      - light: {brightness: {range: [0.7, 1.3]}, gamma: {range: [0.7, 1.4]}, p: 0.8}
      - blur: {kernel: {choice: [3, 7, 11]}, p: 0.3}
