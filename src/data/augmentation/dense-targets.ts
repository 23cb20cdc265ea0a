// Targets that have a value for each place of a picture, such as masks and depths. They follow their inputs' moves.
import { UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import type { NdArray } from '../../tensors/arrays.ts';
import { type Columns, NO_TOKEN } from '../columns.ts';
import { type Image, type Mapping, scaledMapping, warp } from './images.ts';

/** The size of one plane of a target. A video's target has one plane for each frame. */
export type DenseLayout = Omit<Image, 'values'>;

/** What was done to an input of this `height`. */
export interface Move {
  height: number;
  mapping: Mapping;
  clamp?: boolean;
}

/** In pixels. `bottom` and `right` lie just outside it. */
export interface Box {
  top: number;
  bottom: number;
  left: number;
  right: number;
}

/** Undefined for targets that describe the whole picture. Throws a UserError if they cannot be aligned with its pixels. */
export function denseLayoutOf({ inputs, targets }: Columns, augmentation: string): DenseLayout | undefined {
  if (inputs.image?.kind !== 'values' || !targets || !('shape' in targets)) return undefined;
  const [{ shape }, [rows, columns, colours]] = [targets, inputs.image.shape];
  if (targets.kind === 'masks') return { height: shape[0], width: shape[1], channels: 1 };
  if (shape.length === 1) {
    const isFlattened = rows > 1 && columns > 1 && [1, colours].includes(shape[0] / rows / columns);
    if (!isFlattened) return undefined;
  } else {
    const [height, width, channels = 1] = shape.slice(-3);
    // Without an axis of channels, another size is more likely a list of points than a picture.
    const fits = height * columns === width * rows && (shape.length > 2 || height === rows);
    if (fits) return { height, width, channels };
  }
  throw new UserError(
    `${augmentation} moves the inputs, of shape ${shapeText(inputs.image.shape)}, and targets of shape ${shapeText(shape)} cannot be moved with them. ` +
      "Remove it, or save the targets as [height, width, channels], in the inputs' proportions.",
  );
}

/** Whole numbers are taken for classes, which cannot be blended. */
export function moveTarget(
  values: Float32Array,
  layout: DenseLayout,
  { height, mapping, clamp }: Move,
): void {
  const size = layout.height * layout.width * layout.channels;
  const scaled = scaledMapping(mapping, layout.height / height);
  const nearest = values.every(Number.isInteger);
  for (let from = 0; from < values.length; from += size)
    warp({ ...layout, values: values.subarray(from, from + size) }, scaled, { clamp, nearest });
}

/** What comes in from beyond the edge is ignored. A warp fills in 0, so the classes are counted from 1 meanwhile. */
export function moveMask(classes: Int32Array, layout: DenseLayout, move: Move): void {
  const raised = new Float32Array(classes);
  for (let at = 0; at < raised.length; at++) raised[at] -= NO_TOKEN;
  moveTarget(raised, layout, move);
  for (let at = 0; at < raised.length; at++) classes[at] = raised[at] + NO_TOKEN;
}

/** Copies the box, at `factor` times its size, from each of `partners` into its sample. */
export function pasteBox(
  { values }: NdArray,
  partners: NdArray,
  { height, width, channels }: DenseLayout,
  box: Box,
  factor: number,
): void {
  const [top, bottom, left, right] = [box.top, box.bottom, box.left, box.right].map((edge) =>
    Math.round(edge * factor),
  );
  for (let plane = 0; plane < values.length / (height * width * channels); plane++) {
    for (let row = top; row < bottom; row++) {
      const [from, to] = [left, right].map((column) => ((plane * height + row) * width + column) * channels);
      values.set(partners.values.subarray(from, to), from);
    }
  }
}
