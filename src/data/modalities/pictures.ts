// Pictures and videos. Each frame is stored at `size` if that is given, and otherwise at its own size.
// It is bytes, or if its file has more than 8 bits, floats in which white is 1. One split may hold both.
// A video keeps all of its frames, and which of them a model sees is chosen with each batch.
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { inline } from '../../common/format.ts';
import { sameValue } from '../../common/identity.ts';
import {
  concatRows,
  floats,
  type NdArray,
  rowOf,
  type Shape,
  sameShape,
  sizeOf,
} from '../../tensors/arrays.ts';
import type { ValuesColumn } from '../columns.ts';
import type { PictureSettings, Value } from '../formats/reader.ts';
import { doubtsAbout, emptyLevels, observeLevels } from './levels.ts';
import type { ColumnEncoder, EncoderContext, Transform } from './modality.ts';
import { type Cut, resized, withChannels } from './resize.ts';

type Picture = Extract<Value, { kind: 'picture' }>;
type Framing = NonNullable<ValuesColumn['picture']>;

const LARGEST_OWN_SIDE = 256;
const DEFAULT_SIZE = [64, 64];

/** Halves go to the even side, as in Python. */
export function roundToEven(value: number): number {
  return value % 2 === 0.5 ? Math.floor(value) : Math.round(value);
}

/** As torchvision's Resize and then CenterCrop. */
function fitted(frame: NdArray, size: Shape, { fit, resize, own }: Framing): NdArray {
  const [height, width] = frame.shape;
  const round = own?.rounding === 'down' ? Math.floor : roundToEven;
  const [wanted, actual] = resize
    ? [resize, Math.min(height, width)]
    : size[0] * width >= size[1] * height
      ? [size[0], height]
      : [size[1], width];
  const [rows, columns] = [height, width].map((side, axis): Cut => {
    const length = size[axis];
    const full = fit === 'stretch' ? length : Math.max(length, Math.floor((side * wanted) / actual));
    return { resized: full, from: round((full - length) / 2), length, filter: own?.filter };
  });
  const keeps = (cut: Cut, side: number): boolean => cut.resized === side && cut.length === side;
  return keeps(rows, height) && keeps(columns, width) ? frame : resized(frame, rows, columns);
}

/** With a shorter side of at most `side`, and its own proportions. */
export function shrunk(frame: NdArray, side: number): NdArray {
  const [height, width] = frame.shape;
  const share = side / Math.min(height, width);
  if (share >= 1) return frame;
  return fitted(frame, [Math.round(height * share), Math.round(width * share)], { fit: 'stretch' });
}

function asFloats(frame: NdArray): NdArray {
  if (frame.dtype === 'float32') return frame;
  return floats(
    frame.shape,
    Float32Array.from(frame.values, (byte) => byte / 255),
  );
}

/** Readers call it on each frame as it is decoded, so that no full-size frames are held in memory. */
export function fittedFrame(frame: NdArray, settings: PictureSettings): NdArray {
  const converted = withChannels(frame, Math.min(settings.channels ?? 3, frame.shape[2]));
  return settings.size ? fitted(converted, settings.size, settings) : converted;
}

/** All frames as one array. Those of a video take the first one's size, and colour or depth if any has it. */
export function storedPicture({ frames, settings }: Picture): NdArray[] {
  const channels: number =
    settings.channels ?? frames.reduce<number>((most, { shape }) => Math.max(most, shape[2]), 1);
  const size = settings.size ?? frames[0].shape;
  const isDeep = frames.some(({ dtype }) => dtype === 'float32');
  const alike = frames.map((frame) => {
    const result = fitted(withChannels(isDeep ? asFloats(frame) : frame, channels), size, {
      fit: settings.fit,
    });
    return { ...result, shape: [1, ...result.shape] };
  });
  return [alike.length === 1 ? alike[0] : concatRows(alike)];
}

export function pictureEncoder(
  { settings, framesKept, cell }: Picture,
  { hasTraining, warn }: EncoderContext,
): ColumnEncoder<Picture> {
  let size: Shape | undefined;
  let [channels, isMixed] = [1, false];
  const levels = emptyLevels();
  return {
    encode(picture, { isForFitting, name }) {
      const stored = storedPicture(picture);
      const [, height, width, own] = stored[0].shape;
      if (isForFitting) {
        size ??= [height, width];
        isMixed ||= size[0] !== height || size[1] !== width;
        channels = Math.max(channels, own);
        observeLevels(levels, stored[0], name);
      }
      return stored;
    },
    column() {
      for (const doubt of doubtsAbout(levels, !!settings.levels)) warn(doubt);
      const keepsSize = settings.size || (!isMixed && Math.max(...(size ?? [])) <= LARGEST_OWN_SIDE);
      if (!keepsSize && hasTraining) {
        warn(
          `The pictures ${isMixed ? 'differ in size' : 'are large'}, so they are resized with every batch. A pretrained model gets them at its own size. ` +
            `Any other gets them at ${DEFAULT_SIZE.join(' × ')}, unless you give the format a \`size\`.`,
        );
      }
      return {
        kind: 'values',
        shape: [...(framesKept ? [framesKept] : []), ...((keepsSize && size) || DEFAULT_SIZE), channels],
        divisor: 255,
        cell,
        picture: { fit: settings.fit, resize: settings.resize, levels: settings.levels },
      };
    },
  };
}

/** Whether pictures of the one shape can be made into the other. */
export function canReshape(data: Shape, model: Shape): boolean {
  const isPicture = (shape: Shape): boolean => shape.length >= 3 && [1, 3].includes(shape[shape.length - 1]);
  return isPicture(data) && isPicture(model) && data.length === model.length && model.length <= 4;
}

/** Spread evenly, from the first frame to the last. */
export function framesToShow(length: number, count: number): number[] {
  return range(count).map((index) =>
    Math.round(count === 1 ? (length - 1) / 2 : (index * (length - 1)) / (count - 1)),
  );
}

/** V8 checks the arrays anew in each round of a loop, so four bytes a round take a third less time. */
function lookUp(table: Float32Array, bytes: ArrayLike<number>, row: Float32Array): void {
  const { length } = bytes;
  let at = 0;
  for (; at + 4 <= length; at += 4) {
    row[at] = table[bytes[at]];
    row[at + 1] = table[bytes[at + 1]];
    row[at + 2] = table[bytes[at + 2]];
    row[at + 3] = table[bytes[at + 3]];
  }
  for (; at < length; at++) row[at] = table[bytes[at]];
}

export function pixelTransform(divisor: number): (bytes: ArrayLike<number>, row: Float32Array) => void {
  const table = Float32Array.from({ length: 256 }, (_, byte) => byte / divisor);
  return (bytes, row) => lookUp(table, bytes, row);
}

export function pictureTransform(data: ValuesColumn | undefined, model: ValuesColumn): Transform {
  const shape = model.shape.slice(-3);
  const [count, frameSize] = [model.shape.length === 4 ? model.shape[0] : 1, sizeOf(shape)];
  const fillFromBytes = pixelTransform(model.divisor ?? 255);
  const levels = model.picture?.levels;
  const hasSameLevels = !levels || sameValue(levels, data?.picture?.levels ?? []);
  function fill({ dtype, values }: NdArray, row: Float32Array): void {
    if (dtype !== 'float32') fillFromBytes(values, row);
    else if (hasSameLevels) row.set(values);
    else
      throw new UserError(
        `The data's pictures were read with other levels than the model's. Give its format \`levels: ${inline(levels)}\`.`,
      );
  }
  // Pictures that were stored with a `resize` have lost their margins already.
  const framing: Framing = {
    fit: 'crop',
    ...model.picture,
    ...(data?.picture?.resize && { resize: undefined }),
  };
  const asStored = [count, ...shape];
  return ([stored], row) => {
    if (!framing.resize && sameShape(stored.shape, asStored)) return fill(stored, row);
    const frames = stored.shape.length === 4 ? stored : { ...stored, shape: [1, ...stored.shape] };
    for (const [place, index] of framesToShow(frames.shape[0], count).entries()) {
      const frame = { ...frames, shape: frames.shape.slice(1), values: rowOf(frames, index) };
      fill(fitted(withChannels(frame, shape[2]), shape, framing), row.subarray(place * frameSize));
    }
  };
}
