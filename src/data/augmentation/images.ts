// Changes to one image, held as floats in height × width × channels order.

export interface Image {
  height: number;
  width: number;
  channels: number;
  values: Float32Array;
}

/** Takes an output pixel's offset from the centre to the source's: x' = xx·x + xy·y + dx, and likewise y'. */
export interface Mapping {
  xx: number;
  xy: number;
  dx: number;
  yx: number;
  yy: number;
  dy: number;
}

export const IDENTITY: Mapping = { xx: 1, xy: 0, dx: 0, yx: 0, yy: 1, dy: 0 };

export interface Resampling {
  /** Repeats the edge pixels beyond the edge, in place of zeros. */
  clamp?: boolean;
  /** Takes the nearest pixel, so that no new value is made. */
  nearest?: boolean;
}

/** The same move, for an image that shows the same at `factor` times the size. */
export function scaledMapping(mapping: Mapping, factor: number): Mapping {
  return { ...mapping, dx: mapping.dx * factor, dy: mapping.dy * factor };
}

/** Resamples the image in place, bilinearly. */
export function warp(
  { height, width, channels, values }: Image,
  { xx, xy, dx, yx, yy, dy }: Mapping,
  { clamp, nearest }: Resampling = {},
): void {
  const source = values.slice();
  const stride = width * channels;
  const centreX = (width - 1) / 2;
  const centreY = (height - 1) / 2;
  const pixel = (x: number, y: number, channel: number): number =>
    x >= 0 && x < width && y >= 0 && y < height ? source[(y * width + x) * channels + channel] : 0;

  for (let row = 0, at = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      let x = xx * (column - centreX) + xy * (row - centreY) + dx + centreX;
      let y = yx * (column - centreX) + yy * (row - centreY) + dy + centreY;
      if (clamp) {
        x = Math.min(Math.max(x, 0), width - 1);
        y = Math.min(Math.max(y, 0), height - 1);
      }
      if (nearest) {
        x = Math.round(x);
        y = Math.round(y);
      }
      const left = Math.floor(x);
      const top = Math.floor(y);
      const isInside = left >= 0 && top >= 0 && left + 1 < width && top + 1 < height;
      const corner = isInside ? ((top * width + left) * channels) | 0 : 0;
      for (let channel = 0; channel < channels; channel++) {
        const above = corner + channel;
        const below = above + stride;
        const upper = isInside
          ? source[above] * (left + 1 - x) + source[above + channels] * (x - left)
          : pixel(left, top, channel) * (left + 1 - x) + pixel(left + 1, top, channel) * (x - left);
        const lower = isInside
          ? source[below] * (left + 1 - x) + source[below + channels] * (x - left)
          : pixel(left, top + 1, channel) * (left + 1 - x) + pixel(left + 1, top + 1, channel) * (x - left);
        values[at++] = upper * (top + 1 - y) + lower * (y - top);
      }
    }
  }
}

/** Each pixel's brightness, with the weights of ITU-R 601 for colour. */
export function greyOf({ channels, values }: Image): Float32Array {
  const grey = new Float32Array(values.length / channels);
  for (let pixel = 0, at = 0; pixel < grey.length; pixel++, at += channels)
    grey[pixel] =
      channels < 3 ? values[at] : 0.299 * values[at] + 0.587 * values[at + 1] + 0.114 * values[at + 2];
  return grey;
}

/** Moves each value to `factor` times its distance from `other`, within 0 to 1. That is one level, or one for each pixel. */
export function blend({ channels, values }: Image, factor: number, other: number | Float32Array): void {
  for (let pixel = 0, at = 0; at < values.length; pixel++) {
    const added = (1 - factor) * (typeof other === 'number' ? other : other[pixel]);
    for (const end = at + channels; at < end; at++)
      values[at] = Math.min(1, Math.max(0, factor * values[at] + added));
  }
}

/** How much of the chroma a channel lacks, at so many sixths of the colour wheel. `%` would take most of the time. */
function lackAt(sixths: number): number {
  let place = sixths;
  while (place >= 6) place -= 6;
  return Math.max(0, Math.min(place, 4 - place, 1));
}

/** Turns the hue by a share of the colour wheel, keeping saturation and value. */
export function turnHue({ channels, values }: Image, turn: number): void {
  for (let at = 0; channels >= 3 && at < values.length; at += channels) {
    const red = values[at];
    const green = values[at + 1];
    const blue = values[at + 2];
    const top = Math.max(red, green, blue);
    const chroma = top - Math.min(red, green, blue);
    if (chroma === 0) continue;
    let sixths = 4 + (red - green) / chroma;
    if (top === red) sixths = (green - blue) / chroma;
    else if (top === green) sixths = 2 + (blue - red) / chroma;
    for (let channel = 0; channel < 3; channel++)
      values[at + channel] = top - chroma * lackAt(5 - 2 * channel + sixths + 6 * turn + 12);
  }
}

/** A Gaussian blur in place, with an odd `kernel`. The image is mirrored about its outermost pixels, as torchvision does. */
export function blur({ height, width, channels, values }: Image, kernel: number, sigma: number): void {
  const reach = (kernel - 1) / 2;
  const bell = Array.from({ length: kernel }, (_, tap) => Math.exp(-(((tap - reach) / sigma) ** 2) / 2));
  const total = bell.reduce((a, b) => a + b);
  const axes = [
    { length: width, stride: channels },
    { length: height, stride: width * channels },
  ];
  for (const { length, stride } of axes) {
    const period = Math.max(1, 2 * (length - 1));
    const mirrored = Int32Array.from({ length: length + kernel - 1 }, (_, at) => {
      const phase = Math.abs(at - reach) % period;
      return Math.min(phase, period - phase);
    });
    const source = values.slice();
    for (let at = 0, position = 0; at < values.length; position = (position + 1) % length) {
      const start = at - position * stride;
      for (let offset = 0; offset < stride; offset++) {
        let sum = 0;
        for (let tap = 0; tap < kernel; tap++)
          sum += bell[tap] * source[start + mirrored[position + tap] * stride + offset];
        values[at++] = sum / total;
      }
    }
  }
}
