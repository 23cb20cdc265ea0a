// What `validate` keeps of a model's mistakes on a split. It names samples by their places, and holds none of their inputs.
// It is among the record's facts, and not an output: no step reads it, so a record that lacks it is the same result.
import { deflateSync, inflateSync } from 'node:zlib';
import * as z from 'zod';
import { suppress } from '../../common/errors.ts';

const place = z.int().min(0);

/** A class, or a label of multi-label targets. */
const classTally = z.object({ name: z.string(), hits: place, predicted: place, actual: place });

const example = z.object({
  sample: place,
  wanted: z.string(),
  predicted: z.string(),
  /** That of the predicted class. */
  probability: z.number().optional(),
  /** For a sample with many targets: how many are wrong, of how many. `wanted` and `predicted` are the commonest mistake. */
  wrong: z.tuple([place, place]).optional(),
});

const confusion = z.object({
  names: z.array(z.string()),
  /** By true and then by predicted class. */
  counts: z.array(z.array(place)),
  /** By true class, with what was taken for a class that is left out. */
  totals: z.array(place),
});

const mistakes = z.object({
  /** How many samples were scored. */
  samples: place,
  /** The worst first. */
  worst: z.array(example),
  /** Of too many classes, those with the lowest F1. `classCount` is their whole number. */
  classes: z.array(classTally).optional(),
  classCount: place.optional(),
  /** Of too many classes, those that are most often confused. */
  confusion: confusion.optional(),
  /** For a regression: for each of the first outputs, the true and the predicted number of some samples. */
  points: z.array(z.array(z.tuple([z.number(), z.number()]))).optional(),
});

export type Example = z.output<typeof example>;
export type Mistakes = z.output<typeof mistakes>;

/** One for each split. Every run reads every record, and a short text costs it next to nothing. */
export function packMistakes(all: readonly (Mistakes | undefined)[]): { mistakes: string } | undefined {
  return all.some(Boolean) ? { mistakes: deflateSync(JSON.stringify(all)).toString('base64') } : undefined;
}

const MOST_BYTES = 2 ** 24;

/** Nothing if the facts have none, or have them in a form that this pipe does not know. */
export function unpackMistakes(facts: unknown): (Mistakes | null)[] | undefined {
  return suppress(() => {
    const packed = Buffer.from((facts as { mistakes: string }).mistakes, 'base64');
    const json = inflateSync(packed, { maxOutputLength: MOST_BYTES }).toString();
    return z.array(mistakes.nullable()).parse(JSON.parse(json));
  });
}
