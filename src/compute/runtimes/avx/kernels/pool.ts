// Pools and their gradients. A table lists, for each output pixel, the pixels of the image that its window covers.
import { range } from '../../../../common/collections.ts';
import type { Window } from '../../../ir/ops.ts';
import { type Address, type Assembler, at, fieldsAt, type Scalar, type Vector } from '../assembler/index.ts';
import { eachVector, evenSize, type Kernel, spansOf, WORD } from './kernel.ts';
import { isNaNs } from './math.ts';

export interface PoolSpec {
  op: 'MaxPool' | 'AvgPool' | 'MaxPoolGrad' | 'AvgPoolGrad';
  batch: number;
  channels: number;
  window: Window;
}

/** Which of the operands, the result last, have the size of the image. The others have that of the pooled one. */
const IS_IMAGE = {
  MaxPool: [true, false],
  AvgPool: [true, false],
  MaxPoolGrad: [false, true, false, true],
  AvgPoolGrad: [false, true],
};

const WINDOW_FIELDS = ['start', 'rows', 'columns'] as const;

/** Each window, cut to the image: the offset of its first pixel, and its height and width. Nothing may be left of it. */
function windowsOf({ window, channels }: PoolSpec): number[][] {
  const [rows, columns] = [0, 1].map((axis) =>
    range(window.output[axis]).map((position) => {
      const start = position * window.stride[axis] - window.padding[axis];
      return [
        Math.max(0, start),
        Math.min(window.input[axis], start + window.kernel[axis]) - Math.max(0, start),
      ];
    }),
  );
  return rows.flatMap(([y, height]) =>
    columns.map(([x, width]) =>
      height > 0 && width > 0 ? [WORD * channels * (y * window.input[1] + x), height, width] : [0, 0, 0],
    ),
  );
}

/** `pointers` stand at the window's first pixel, or at the output pixel. */
function writeWindow(
  assembler: Assembler,
  spec: PoolSpec,
  pointers: Scalar[],
  sizes: [Address, Address] | number[],
): void {
  const { s, v } = assembler;
  const [rowBytes, pixelBytes] = [spec.window.input[1], 1].map((pixels) => WORD * pixels * spec.channels);
  eachVector(assembler, spec.channels, (place, count) => {
    const load = (address: Address): Vector => v.load(address, count);

    function eachPixel(images: Scalar[], visit: (addresses: Address[]) => void): void {
      const [rows, columns] = sizes;
      if (typeof rows === 'number' && typeof columns === 'number' && rows * columns <= 9) {
        for (const y of range(rows))
          for (const x of range(columns))
            visit(images.map((image) => place(image, y * rowBytes + x * pixelBytes)));
        return;
      }
      const [down, across] = [rowBytes, pixelBytes].map((bytes) => images.map(() => bytes));
      const loops = (): void =>
        s.stepping(rows, images, down, (starts) =>
          s.stepping(columns, starts, across, (pixels) => visit(pixels.map((each) => place(each)))),
        );
      if (typeof rows === 'number') loops();
      else s.when([rows, '>', 0], loops);
    }

    if (spec.op === 'MaxPool') {
      const largest = v.variable(Number.NEGATIVE_INFINITY);
      eachPixel([pointers[0]], ([x]) => {
        const value = load(x);
        v.assign(largest, v.or(v.max(value, largest), isNaNs(v, value)));
      });
      v.store(place(pointers[1]), largest, count);
    } else if (spec.op === 'AvgPool') {
      const [total, pixels] = [v.zero(), v.zero()];
      eachPixel([pointers[0]], ([x]) => {
        v.assign(total, v.add(total, load(x)));
        v.assign(pixels, v.add(pixels, 1));
      });
      v.store(place(pointers[1]), v.divide(total, pixels), count);
    } else if (spec.op === 'MaxPoolGrad') {
      // The first pixel that holds the maximum takes the whole gradient, and leaves none for an equal one.
      const [left, largest] = [load(place(pointers[0])), load(place(pointers[2]))];
      eachPixel([pointers[1], pointers[3]], ([x, dx]) => {
        const isLargest = v.compare(load(x), '==', largest);
        v.store(dx, v.add(load(dx), v.and(isLargest, left)), count);
        v.assign(left, v.andNot(isLargest, left));
      });
    } else {
      const share = v.divide(load(place(pointers[0])), spec.window.kernel[0] * spec.window.kernel[1]);
      eachPixel([pointers[1]], ([dx]) => v.store(dx, v.add(load(dx), share), count));
    }
  });
}

/** A task takes whole images, since the windows of a gradient add to the same pixels. */
export function poolKernel(spec: PoolSpec): Kernel {
  const { op, batch, channels, window } = spec;
  const isImage = IS_IMAGE[op];
  const [imageSize, pooledSize] = [window.input, window.output].map(
    ([height, width]) => height * width * channels,
  );
  const strides = isImage.map((each) => WORD * (each ? imageSize : pooledSize));
  const windows = windowsOf(spec);
  const spans = spansOf(batch, evenSize(batch, 2 ** 14 / imageSize));
  return {
    operands: isImage.length,
    tasks: spans.map(({ start, length }) => [length, ...strides.map((stride) => start * stride)]),
    write(assembler, { operands, row }) {
      const { s, v } = assembler;
      for (const [which, pointer] of operands.entries()) s.add(pointer, at(row, 8 * (which + 1)));
      s.stepping(at(row), operands, strides, (images) => {
        if (op.endsWith('Grad'))
          eachVector(assembler, imageSize, (place, count) =>
            v.store(place(images[images.length - 1]), 0, count),
          );
        const pixelStrides = [
          ...isImage.map((each) => (each ? 0 : WORD * channels)),
          8 * WINDOW_FIELDS.length,
        ];
        s.stepping(windows.length, [...images, s.table(windows)], pixelStrides, (moved) => {
          const { start, rows, columns } = fieldsAt(moved[isImage.length], WINDOW_FIELDS);
          const pointers = isImage.map((each, which) => (each ? s.sum(moved[which], start) : moved[which]));
          const [height, width] = window.kernel;
          const whole = (): void => writeWindow(assembler, spec, pointers, window.kernel);
          if (windows.every((each) => each[1] === height && each[2] === width)) whole();
          else
            s.when([s.sum(rows, columns), '==', height + width], whole, () =>
              writeWindow(assembler, spec, pointers, [rows, columns]),
            );
        });
      });
    },
  };
}
