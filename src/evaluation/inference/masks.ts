// From a model's scores for each pixel to a mask of the picture's own size.
import { range } from '../../common/collections.ts';
import type { MaskColumn } from '../../data/columns.ts';
import { maskPng } from '../../data/formats/masks/files.ts';
import { argMax, type NdArray, type Shape, zeros } from '../../tensors/arrays.ts';
import type { Answer } from './predictions.ts';

/** The two old pixels around a new one, and the share of the second. */
type Between = [first: number, second: number, share: number];

function placesAlong(from: number, to: number): Between[] {
  return range(to).map((at) => {
    const place = Math.max(0, ((at + 0.5) * from) / to - 0.5);
    const first = Math.floor(place);
    return [first, Math.min(first + 1, from - 1), place - first];
  });
}

/** The scores of [height, width, classes] are resized bilinearly, as torchvision's models do, which gives smooth edges. */
export function likeliestAt(scores: Float32Array, [height, width, classes]: Shape, size: Shape): NdArray {
  const best = Int32Array.from({ length: height * width }, (_, pixel) =>
    argMax(scores.subarray(pixel * classes, (pixel + 1) * classes)),
  );
  const mask = zeros(size, 'int32');
  const [columns, blended] = [placesAlong(width, size[1]), new Float64Array(classes)];
  let at = 0;
  for (const [top, bottom, down] of placesAlong(height, size[0])) {
    for (const [left, right, across] of columns) {
      const [a, b] = [top * width + left, top * width + right];
      const [c, d] = [bottom * width + left, bottom * width + right];
      // A class that wins at all four corners wins between them.
      if (best[a] === best[b] && best[a] === best[c] && best[a] === best[d]) {
        mask.values[at++] = best[a];
        continue;
      }
      for (let id = 0; id < classes; id++) {
        const upper = scores[a * classes + id] * (1 - across) + scores[b * classes + id] * across;
        const lower = scores[c * classes + id] * (1 - across) + scores[d * classes + id] * across;
        blended[id] = upper * (1 - down) + lower * down;
      }
      mask.values[at++] = argMax(blended);
    }
  }
  return mask;
}

export function segmented(scores: Float32Array, column: MaskColumn, size: Shape = column.shape): Answer {
  const mask = likeliestAt(scores, [...column.shape, column.names.length], size);
  const counts = column.names.map(() => 0);
  for (let at = 0; at < mask.values.length; at++) counts[mask.values[at]]++;
  const areas = Object.fromEntries(column.names.map((name, id) => [name, counts[id] / mask.values.length]));
  return { mask, areas, maskFile: () => maskPng(mask, column) };
}
