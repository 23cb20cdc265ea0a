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
  const [centreX, centreY] = [(width - 1) / 2, (height - 1) / 2];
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
      if (nearest) [x, y] = [Math.round(x), Math.round(y)];
      const left = Math.floor(x);
      const top = Math.floor(y);
      for (let channel = 0; channel < channels; channel++) {
        const upper = pixel(left, top, channel) * (left + 1 - x) + pixel(left + 1, top, channel) * (x - left);
        const lower =
          pixel(left, top + 1, channel) * (left + 1 - x) + pixel(left + 1, top + 1, channel) * (x - left);
        values[at++] = upper * (top + 1 - y) + lower * (y - top);
      }
    }
  }
}

/** Each pixel's brightness, with the weights of ITU-R 601 for colour. */
export function greyOf({ channels, values }: Image): Float32Array {
  return Float32Array.from({ length: values.length / channels }, (_, pixel) => {
    const at = pixel * channels;
    return channels < 3 ? values[at] : 0.299 * values[at] + 0.587 * values[at + 1] + 0.114 * values[at + 2];
  });
}

/** Moves each value to `factor` times its distance from `other(pixel)`, within 0 to 1. */
export function blend({ channels, values }: Image, factor: number, other: (pixel: number) => number): void {
  for (let at = 0; at < values.length; at++) {
    const blended = factor * values[at] + (1 - factor) * other(Math.floor(at / channels));
    values[at] = Math.min(1, Math.max(0, blended));
  }
}

/** Turns the hue by a share of the colour wheel, keeping saturation and value. */
export function turnHue({ channels, values }: Image, turn: number): void {
  for (let at = 0; channels >= 3 && at < values.length; at += channels) {
    const [red, green, blue] = [values[at], values[at + 1], values[at + 2]];
    const top = Math.max(red, green, blue);
    const chroma = top - Math.min(red, green, blue);
    if (chroma === 0) continue;
    let sixths = 4 + (red - green) / chroma;
    if (top === red) sixths = (green - blue) / chroma;
    else if (top === green) sixths = 2 + (blue - red) / chroma;
    for (const [channel, phase] of [5, 3, 1].entries()) {
      const k = (phase + sixths + 6 * turn + 12) % 6;
      values[at + channel] = top - chroma * Math.max(0, Math.min(k, 4 - k, 1));
    }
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
    for (let at = 0; at < values.length; at++) {
      const position = Math.floor(at / stride) % length;
      let sum = 0;
      for (let tap = 0; tap < kernel; tap++)
        sum += bell[tap] * source[at + (mirrored[position + tap] - position) * stride];
      values[at] = sum / total;
    }
  }
}
