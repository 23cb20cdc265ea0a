// The formats `idx`, `npy` and `npz`: an array of inputs, and an array of targets.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { counted, listed, suggestion } from '../../common/format.ts';
import { ARRAY_TYPES, floats, type NdArray, sizeOf } from '../../tensors/arrays.ts';
import type { Axes } from '../columns.ts';
import { checkFinite } from '../modalities/arrays.ts';
import { axesOf, axesOption, rearranged, targetAxesOf } from './axes.ts';
import { type ArrayFile, type NamesFile, npyShapeOf, openIdx, openNpy, openNpyTargets } from './binary.ts';
import { unpacked } from './files.ts';
import { arraysIn, memberFile } from './npz.ts';
import { type Reader, type Reading, readers, type Sample, type SourceFile, type Value } from './reader.ts';

const DTYPES = { values: 'float32', pixels: 'uint8', ids: 'int32' } as const;

type InputKind = keyof typeof DTYPES;

const inputsOption = z
  .enum(['values', 'pixels', 'ids'])
  .optional()
  .describe(
    'Floats are `values`, used as they are. Bytes are `pixels`, divided by 255. Other whole numbers are token `ids`.',
  );

export function sampleName(file: Pick<ArrayFile, 'name'>, row: number): string {
  return `${file.name}, sample ${row} (from 0)`;
}

function arrayAt(file: ArrayFile, row: number, kind?: InputKind): NdArray {
  const dtype = kind ? DTYPES[kind] : file.dtype;
  const numbers = file.row(row);
  const needsAxis = file.shape.length === 1 || (dtype === 'uint8' && file.shape.length === 3);
  const shape = [...file.shape.slice(1), ...(needsAxis ? [1] : [])];
  if (numbers instanceof ARRAY_TYPES[dtype]) return { shape, dtype, values: numbers };
  const values = new ARRAY_TYPES[dtype](numbers);
  const misfit =
    dtype === 'float32'
      ? undefined
      : numbers.find((value: number, at: number) => value < 0 || value !== values[at]);
  if (misfit === undefined) return { shape, dtype, values };
  const taken = dtype === 'uint8' ? 'pixels from 0 to 255' : 'token numbers from 0';
  throw new UserError(
    `${sampleName(file, row)} is read as ${taken}, but holds ${misfit}. For plain numbers, give the format \`inputs: values\`.`,
  );
}

interface InputOptions {
  inputs?: InputKind;
  axes?: Axes;
}

/** The order of the axes in a file's samples, and a function that gives each as a model gets it. */
export function inputsIn(
  file: ArrayFile,
  { inputs: kind, axes: given }: InputOptions,
  reading: Reading,
): { axes?: Axes; inputAt(row: number): Value } {
  const areIds = (kind ? DTYPES[kind] : file.dtype) === 'int32';
  if (areIds && given)
    throw new UserError(
      `${file.name} is read as token numbers, which have no \`axes\`. Give the format \`inputs: pixels\` or \`inputs: values\`.`,
    );
  if (given && file.format) throw new UserError(`${file.name} is an IDX file, whose \`axes\` are fixed.`);
  const axes =
    areIds || file.format === 'idx' ? undefined : axesOf(file.name, file.shape.slice(1), given, reading);
  return { axes, inputAt: (row) => ({ ...rearranged(arrayAt(file, row, kind), axes), axes: given }) };
}

function targetAt(file: ArrayFile | NamesFile, row: number, axes?: Axes): Sample['target'] {
  if ('text' in file) return file.text(row) || undefined;
  if (file.dtype !== 'float32') return String(file.row(row)[0]);
  const target = floats(file.shape.length === 1 ? [1] : file.shape.slice(1), file.row(row));
  checkFinite(target, sampleName(file, row));
  return rearranged(target, axes);
}

function* samplesOf(
  inputs: ArrayFile,
  targets: ArrayFile | NamesFile | undefined,
  options: InputOptions,
  reading: Reading,
): Generator<Sample> {
  if (targets && targets.shape[0] !== inputs.shape[0])
    throw new UserError(
      `${inputs.name} has ${counted(inputs.shape[0], 'sample')}, but ${targets.name} has ${targets.shape[0]}. They must pair up.`,
    );
  if (targets && 'dtype' in targets && targets.dtype !== 'float32' && sizeOf(targets.shape.slice(1)) > 1) {
    throw new UserError(
      `${targets.name} has several whole numbers for each sample. Classes are one number each; save one-hot or multi-label targets as floats.`,
    );
  }
  const { axes, inputAt } = inputsIn(inputs, options, reading);
  const targetAxes = targets && targetAxesOf(axes, inputs.shape, targets.shape);
  for (let row = 0; row < inputs.shape[0]; row++) {
    yield {
      name: sampleName(inputs, row),
      inputs: () => [inputAt(row)],
      identity: () => [inputs.row(row)],
      target: targets && targetAt(targets, row, targetAxes),
    };
  }
}

const TARGETS = 'Float targets are for regression, and others are classes.';

/** Only for an npy file whose channels may be moved. */
export function axesVersion({ path }: SourceFile): number | undefined {
  const shape = npyShapeOf(path) ?? [];
  return shape.length > 3 && ![1, 3].includes(shape[shape.length - 1]) ? 2 : undefined;
}

function pairReader(open: typeof openNpy, openTargets: typeof openNpyTargets, options: InputOptions): Reader {
  return {
    roles: ['inputs', 'targets'],
    async *read({ inputs, targets }, reading) {
      if (!inputs) throw new UserError('This split needs `inputs`.');
      yield* samplesOf(
        open(await unpacked(inputs, reading)),
        targets && openTargets(await unpacked(targets, reading)),
        options,
        reading,
      );
    },
  };
}

readers.define({
  type: 'idx',
  version: 1,
  description: `The format of MNIST, gzipped or not. A split is \`{inputs, targets}\`. ${TARGETS}`,
  options: { inputs: inputsOption },
  create: ({ inputs }) => pairReader(openIdx, openIdx, { inputs }),
});

readers.define({
  type: 'npy',
  version: 1,
  description: `Arrays written by \`numpy.save\`, gzipped or not. A split is \`{inputs, targets}\`. ${TARGETS}`,
  options: { inputs: inputsOption, axes: axesOption },
  create: (options) => ({ ...pairReader(openNpy, openNpyTargets, options), versionFor: axesVersion }),
});

export const USUAL_NAMES = {
  inputs: ['x', 'inputs', 'images', 'features', 'data', 'arr_0'],
  targets: ['y', 'targets', 'target', 'labels', 'label', 'arr_1'],
};

const arrayName = z.string().min(1).optional();

readers.define({
  type: 'npz',
  version: 2,
  description: `Archives written by \`numpy.savez\`. A split is the path of one. ${TARGETS}`,
  options: {
    inputs: inputsOption,
    axes: axesOption,
    x: arrayName.describe(
      `This array holds the inputs. \`{split}\` stands for the split's name, as in \`"x_{split}"\`. Default: ${USUAL_NAMES.inputs.join(', ')}, or the only one.`,
    ),
    y: arrayName.describe(`This array holds the targets. Default: ${USUAL_NAMES.targets.join(', ')}.`),
  },
  create: (options) => ({
    async *read({ inputs: file }, reading) {
      const names = await arraysIn(file);
      function member(pattern: string | undefined, usual: readonly string[]): string | undefined {
        const given = pattern?.replaceAll('{split}', reading.split ?? '');
        if (given === undefined) return names.find((name) => usual.includes(name.toLowerCase()));
        if (names.includes(given)) return given;
        throw new UserError(`${file.name} has no array "${given}". ${suggestion(given, names)}`);
      }
      const x = member(options.x, names.length === 1 ? [names[0].toLowerCase()] : USUAL_NAMES.inputs);
      const y =
        reading.forModel || (names.length === 1 && !options.y)
          ? undefined
          : member(options.y, USUAL_NAMES.targets);
      if (!x || (!y && !options.x && !reading.forModel && names.length > 1))
        throw new UserError(
          `${file.name} holds ${listed(names)}. Name the inputs and the targets with the format's \`x\` and \`y\`.`,
        );
      yield* samplesOf(
        openNpy(await memberFile(file, x, reading)),
        y ? openNpyTargets(await memberFile(file, y, reading)) : undefined,
        options,
        reading,
      );
    },
  }),
});
