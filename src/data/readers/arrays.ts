// The formats `idx` and `npy`: a file of inputs, and a file of targets.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { floats, ints, type NdArray, sizeOf } from '../../compute/arrays.ts';
import { parseIdx, parseNpy } from './binary.ts';
import { type RawColumn, readBytes, readers } from './reader.ts';

type InputKind = 'values' | 'pixels' | 'ids';

function checkFinite({ values, shape, dtype }: NdArray, file: string): void {
  const at = dtype === 'float32' ? values.findIndex((value: number) => !Number.isFinite(value)) : -1;
  if (at < 0) return;
  const sample = Math.floor(at / sizeOf(shape.slice(1)));
  throw new UserError(
    `In ${file}, sample ${sample} (from 0) holds ${values[at]}. Fill it in, or leave the sample out.`,
  );
}

function withTrailingAxis(array: NdArray): NdArray {
  return { ...array, shape: [...array.shape, 1] };
}

export function inputColumn(read: NdArray, file: string, wanted?: InputKind): RawColumn {
  checkFinite(read, file);
  const array = read.shape.length === 1 ? withTrailingAxis(read) : read;
  const kind =
    wanted ?? ({ float32: 'values', uint8: 'pixels', int32: 'ids', bool: 'values' } as const)[array.dtype];
  if (kind === 'values') return { kind, file, array: floats(array.shape, array.values) };
  const limit = kind === 'pixels' ? 255 : 2 ** 31;
  const misfit =
    array.dtype === 'uint8'
      ? undefined
      : array.values.find((n: number) => !Number.isInteger(n) || n < 0 || n > limit);
  if (misfit !== undefined) {
    const taken = kind === 'pixels' ? 'pixels from 0 to 255' : 'token numbers from 0';
    throw new UserError(
      `${file} is read as ${taken}, but holds ${misfit}. For plain numbers, give the format \`inputs: values\`.`,
    );
  }
  if (kind === 'ids') return { kind, file, array: ints(array.shape, array.values) };
  const bytes: NdArray =
    array.dtype === 'uint8' ? array : { ...array, dtype: 'uint8', values: Uint8Array.from(array.values) };
  return { kind, file, array: bytes.shape.length === 3 ? withTrailingAxis(bytes) : bytes };
}

function targetColumn(array: NdArray, file: string): RawColumn {
  checkFinite(array, file);
  if (array.dtype === 'float32')
    return { kind: 'values', file, array: array.shape.length === 1 ? withTrailingAxis(array) : array };
  if (array.values.length === array.shape[0])
    return { kind: 'classes', file, array: ints([array.shape[0]], array.values) };
  throw new UserError(
    `${file} has several whole numbers for each sample. Classes are one number each; save one-hot or multi-label targets as floats.`,
  );
}

for (const [type, parse, description] of [
  ['idx', parseIdx, 'The format of MNIST, gzipped or not.'],
  ['npy', parseNpy, 'Arrays written by `numpy.save`, gzipped or not.'],
] as const) {
  readers.define({
    type,
    version: 1,
    description: `${description} A split is \`{inputs, targets}\`. Whole-number targets are classes, and float targets are for regression.`,
    options: {
      inputs: z
        .enum(['values', 'pixels', 'ids'])
        .optional()
        .describe(
          'Floats are `values`, used as they are. Bytes are `pixels`, divided by 255. Other whole numbers are token `ids`.',
        ),
    },
    create: (options) => ({
      roles: ['inputs', 'targets'],
      read({ inputs, targets }) {
        if (!inputs) throw new UserError('This split needs `inputs`.');
        return {
          inputs: [inputColumn(parse(readBytes(inputs), inputs.name), inputs.name, options.inputs)],
          targets: targets && targetColumn(parse(readBytes(targets), targets.name), targets.name),
        };
      },
    }),
  });
}
