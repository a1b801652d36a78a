# Each photo in fog, rain, snow and glare, and through a worse camera. The labels stay as they are.
splits: [train]
variants:
  original: []
  fog: [fog]
  rain: [rain, {motion: {length: {range: [0, 4]}}}]
  snow: [snow]
  glare: [glare]
  dusk: [{light: {brightness: {range: [0.35, 0.7]}, gamma: {range: [1, 1.3]}}}, noise]
  motion: [motion]
  compressed: [jpeg]
