import { grouped } from './format.ts';

/** Far above real use. They turn a runaway pipeline into a quick refusal, and are listed in docs/pipelines.md and docs/data.md. */
export const LIMITS = {
  fileBytes: 8_000_000,
  nesting: 64,
  /** Values in a pipeline, once its aliases, `extends` and params are written out. */
  values: 2_000_000,
  textLength: 1_000_000,
  extendedFiles: 100,
  nodeCopies: 100_000,
  steps: 1_000_000,
  /** Characters in a line of a data file. */
  lineLength: 50_000_000,
  /** The same, where a line may be a whole document: running text, or a JSON list. */
  documentLength: 200_000_000,
  /** Packed data may grow to this many bytes, and beyond that to `unpackedRatio` times its packed size. */
  unpackedBytes: 1_000_000_000,
  unpackedRatio: 100,
  /** Numbers in one sample of an array or a recording. */
  sampleValues: 250_000_000,
  picturePixels: 16_383 ** 2,
  rowGroupCells: 250_000_000,
} as const;

export function limitText(limit: keyof typeof LIMITS): string {
  return grouped(LIMITS[limit]);
}
