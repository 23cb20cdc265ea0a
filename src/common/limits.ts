import { grouped } from './wording.ts';

/** Far above real use. They turn a runaway pipeline into a quick refusal, and are listed in docs/pipelines.md. */
export const LIMITS = {
  fileBytes: 8_000_000,
  nesting: 64,
  /** Values in a pipeline, once its aliases, `extends` and params are written out. */
  values: 2_000_000,
  textLength: 1_000_000,
  extendedFiles: 100,
  nodeCopies: 100_000,
  steps: 1_000_000,
} as const;

export function limitText(limit: keyof typeof LIMITS): string {
  return grouped(LIMITS[limit]);
}
