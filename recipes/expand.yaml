# For training a model that works on other lines: other kinds of string, missing discs and other cameras.
splits: [train]
variants:
  # Unturned copies keep the boxes as they were drawn.
  upright:
    copies: 2
    steps:
      - flip: {direction: horizontal, p: 0.5}
      - scale: {factor: {range: [0.6, 1.2]}, p: 0.5}
      - translate: {p: 0.5}
      - light: {brightness: {range: [0.7, 1.3]}, gamma: {range: [0.7, 1.4]}, p: 0.5}
  turned:
    copies: 2
    steps:
      - flip: {direction: horizontal, p: 0.5}
      - rotate: {angle: {range: [-180, 180]}}
      - scale: {factor: {range: [0.5, 1.5]}}
      - paste: {p: 0.5}
      - clutter: {p: 0.3}
      - colour: {p: 0.5}
      - light: {brightness: {range: [0.7, 1.3]}, gamma: {range: [0.7, 1.4]}, p: 0.8}
      - blur: {kernel: {choice: [3, 7, 11]}, p: 0.3}
  rendered:
    copies: 5
    steps:
      - flip: {direction: horizontal, p: 0.5}
      - rotate: {angle: {range: [-180, 180]}, p: 0.5}
      - scale: {factor: {range: [0.9, 2]}}
      - colour: {palette: natural, p: 0.5}
      - render: {gap_class: auto, count: {range: [2, 3]}}
      - clutter: {p: 0.7}
      - colour: {p: 0.25}
      - light: {brightness: {range: [0.7, 1.3]}, gamma: {range: [0.7, 1.4]}, p: 0.8}
      - motion: {length: {range: [1, 5]}, p: 0.3}
      - noise: {p: 0.3}
      - jpeg: {quality: {range: [50, 95]}, p: 0.3}
  drawn:
    - render: {gap_class: auto, background: land}
    - jpeg: {quality: {range: [50, 95]}, p: 0.3}
  thermal:
    - render: {gap_class: auto, background: thermal}
    - jpeg: {quality: {range: [50, 95]}, p: 0.5}
