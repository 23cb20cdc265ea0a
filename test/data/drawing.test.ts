import sharp from 'sharp';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { augmentations } from '../../src/data/augmentation/index.ts';
import { png } from '../../src/data/formats/png.ts';
import { floats } from '../../src/tensors/arrays.ts';
import { expectClose } from '../support/numbers.ts';

test.each([1, 3, 4])('a PNG of %i channels decodes to its bytes', async (channels) => {
  const values = Uint8Array.from(range(3 * 5 * channels), (at) => (37 * at) % 256);
  const image = sharp(png({ shape: [3, 5, channels], dtype: 'uint8', values }));
  const { data, info } = await image
    .toColourspace(channels === 1 ? 'b-w' : 'srgb')
    .raw()
    .toBuffer({ resolveWithObject: true });
  expect([info.height, info.width, ...data]).toEqual([3, 5, ...values]);
});

test('floats become bytes, clipped to their range, and other shapes are refused', async () => {
  expect([
    ...(await sharp(png(floats([1, 1, 3], [-1, 0.2, 2])))
      .raw()
      .toBuffer()),
  ]).toEqual([0, 51, 255]);
  expect(() => png(floats([1, 3], [0, 0, 0]))).toThrow('shape [1, 3]');
});

test("blur is torchvision's gaussian_blur", () => {
  const values = Float32Array.from(range(24), (at) => at ** 2 % 7);
  augmentations
    .create(augmentations.choose({ type: 'blur', kernel: 5, sigma: [1.3, 1.3] }))
    .each({ height: 3, width: 4, channels: 2, values }, () => 0.5);
  expectClose(
    values,
    [
      2.22473, 2.34974, 2.13339, 2.19211, 2.04875, 1.88575, 2.01589, 1.7323, 2.22063, 2.38568, 2.11927,
      2.21804, 2.03621, 1.85026, 1.98853, 1.67744, 2.24134, 2.41126, 2.11803, 2.25686, 1.98549, 1.86739,
      1.90651, 1.70301,
    ],
  );
});
