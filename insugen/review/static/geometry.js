// Points are [x, y] in the photo's pixels. A rectangle is its four corners, with the first side along its axis.

export const plus = (a, b) => [a[0] + b[0], a[1] + b[1]];
export const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];
export const times = (a, factor) => [a[0] * factor, a[1] * factor];
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1];
export const distance = (a, b) => Math.hypot(...minus(a, b));
export const middle = (a, b) => times(plus(a, b), 0.5);

export const transformed = ([[a, b, e], [c, d, f]], [x, y]) => [a * x + b * y + e, c * x + d * y + f];

export const corners = ([left, top, right, bottom]) => [
  [left, top],
  [right, top],
  [right, bottom],
  [left, bottom],
];

export function bounds(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

/** A rectangle as the line along its middle, and its width. */
export const barOf = ([a, b, c, d]) => ({ start: middle(a, d), end: middle(b, c), width: distance(a, d) });

/** The unit vector across a bar. */
export function across({ start, end }) {
  const [dx, dy] = minus(end, start);
  const length = Math.hypot(dx, dy);
  return length ? [-dy / length, dx / length] : [0, 1];
}

export function rectangleOf(bar) {
  const half = times(across(bar), bar.width / 2);
  return [minus(bar.start, half), minus(bar.end, half), plus(bar.end, half), plus(bar.start, half)];
}

/** The point that lies in the rectangle `to` as `point` lies in the rectangle `from`. */
export function carried(point, from, to) {
  const steps = [1, 3].map((corner) => {
    const side = minus(from[corner], from[0]);
    return times(minus(to[corner], to[0]), dot(minus(point, from[0]), side) / dot(side, side));
  });
  return steps.reduce(plus, to[0]);
}
