// A stored sample's inputs, small enough to be shown by the dozen.
import { collator } from '../../data/batching/collate.ts';
import { type Column, inputsOf, type Port } from '../../data/columns.ts';
import type { Cell } from '../../data/formats/reader.ts';
import { textFromArray } from '../../data/modalities/modality.ts';
import { fittedFrame, framesToShow } from '../../data/modalities/pictures.ts';
import { storedTexts } from '../../data/modalities/texts.ts';
import type { Split } from '../../data/splits/split.ts';
import { concatRows, type NdArray } from '../../tensors/arrays.ts';
import { pictureGrid } from './picture-grid.ts';
import { drawingOf, sampleOf } from './sample-views.ts';
import { shortened } from './text-list.ts';

const MOST = { pixels: 128, frames: 4, characters: 600, cells: 24, cellCharacters: 80, numbers: 12 };

export type Thumbnail =
  /** `source` is a data: URL. */
  | { kind: 'picture'; source: string }
  | { kind: 'text'; text: string }
  /** Only the columns that a model reads. */
  | { kind: 'row'; cells: [column: string, cell: string][]; leftOut: number };

function pictureOf(frames: NdArray): Thumbnail {
  const picks = framesToShow(frames.shape[0], Math.min(frames.shape[0], MOST.frames));
  const [, height, width] = frames.shape;
  const scale = Math.min(1, MOST.pixels / Math.max(height, width));
  const size = [height, width].map((side) => Math.max(1, Math.round(side * scale))) as [number, number];
  const few = picks.map((pick) => {
    const frame = sampleOf(frames, pick);
    const small =
      frame.dtype === 'uint8' && frame.shape.length === 3
        ? fittedFrame(frame, { size, fit: 'stretch' })
        : frame;
    return { ...small, shape: [1, ...small.shape] };
  });
  const maxSize = picks.length > 1 ? 2 * MOST.pixels : Math.max(...size);
  const file = Buffer.from(pictureGrid(concatRows(few), { maxSize }));
  return { kind: 'picture', source: `data:image/png;base64,${file.toString('base64')}` };
}

function rowOf(stored: NdArray, names: readonly string[], split: Split): Thumbnail {
  const cells: Cell[] = JSON.parse(textFromArray(stored));
  const textOf = (name: string): string => String(cells[split.cells?.indexOf(name) ?? -1] ?? '');
  const shown = names
    .slice(0, MOST.cells)
    .map((name): [string, string] => [name, shortened(textOf(name), MOST.cellCharacters)]);
  return { kind: 'row', cells: shown, leftOut: names.length - shown.length };
}

function thumbnailsOfInput(split: Split, sample: number, port: Port, column: Column): Thumbnail[] {
  const stored = split.read([sample])[0][port];
  if (column.kind === 'text') {
    const { text, second } = storedTexts(stored);
    return [text, second ?? []]
      .flat()
      .map((each) => ({ kind: 'text', text: shortened(each, MOST.characters) }));
  }
  if (column.kind === 'values' && column.table) {
    const names = column.table.map(({ name }) => name);
    return [rowOf(stored[0], names, split)];
  }
  // A picture is shown whole, where a batch would crop it.
  if (column.kind === 'values' && column.picture && stored[0].dtype === 'uint8')
    return [pictureOf(stored[0])];
  const own = { inputs: { [port]: column } };
  const array = sampleOf(collator(own, own)(split, [sample])[port], 0);
  const drawing = drawingOf(array, port, own);
  if (drawing) return [pictureOf(drawing)];
  const numbers = Array.from(array.values.subarray(0, MOST.numbers), (value) => Number(value.toPrecision(4)));
  return [{ kind: 'text', text: numbers.join(', ') + (array.values.length > MOST.numbers ? ', …' : '') }];
}

/** Its inputs, and its mask if it has one. */
export function thumbnailsOf(split: Split, sample: number): Thumbnail[] {
  const inputs = inputsOf(split).flatMap(([port, column]) => thumbnailsOfInput(split, sample, port, column));
  if (split.targets?.kind !== 'masks') return inputs;
  const own = { inputs: {}, targets: split.targets };
  return [...inputs, pictureOf(collator(own, own)(split, [sample]).targets)];
}
