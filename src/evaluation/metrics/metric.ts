import { type Choice, createRegistry } from '../../common/registry.ts';
import type { Direction } from '../../common/schema.ts';
import type { Column, Columns } from '../../data/columns.ts';
import type { NdArray } from '../../tensors/arrays.ts';

/** What a model wrote for a sample, and what it should have. */
export interface WrittenText {
  sample: number;
  /** As tokens. */
  written: string[];
  wanted: string[];
  /** With their white space, and with the text that the model was given. */
  whole: { prompt?: string; written: string; wanted: string };
}

export interface Predictions {
  output: NdArray;
  targets: NdArray;
  /** If the model has a threshold: the class that it chooses for each sample, or 0 or 1 for each label. */
  decided?: NdArray;
  /** @internal Each class has a probability of its own, and not a share of a softmax. */
  isSigmoid?: boolean;
  /** @internal For a pretrained vocabulary: the negative log-probability of each of the targets. */
  surprisals?: NdArray;
  /** For a metric that `decodes`. */
  texts?: WrittenText[];
  /** @internal For data of only texts: the text in a row of the batch. */
  textOf?(row: number): string;
}

/** Sees one batch after another, so that its memory need not grow with the data. */
export interface Meter {
  add(predictions: Predictions): void;
  result(): { metrics?: Record<string, number>; files?: Record<string, string> };
}

export interface Metric {
  /** The names that it reports, each with its better direction. */
  reports: Record<string, Direction>;
  takes: readonly Column['kind'][];
  /** It judges the text that the model writes on its own, and not its scores for the right text. */
  decodes?: boolean;
  /** It needs the texts of only this many samples, the first ones. */
  mostTexts?: number;
  /** The files that it writes. */
  files?: readonly string[];
  /** @internal In place of its `version`, where its results have changed for only some targets. */
  versionFor?(targets: Column): number;
  /** Throws a UserError, before anything is trained, if it cannot score a model with these targets on such data. */
  check?(targets: Column, data: Columns): void;
  start(targets: Column): Meter;
}

export const metrics = createRegistry<Metric>('metric');

/** The choice as it goes into a key. */
export function versioned(choice: Choice, targets: Column): Choice {
  return { ...choice, version: metrics.create(choice).versionFor?.(targets) ?? choice.version };
}

/** A metric that is one sum divided by another. `measure` gives the terms of both for a batch. */
export function ratioMetric(
  name: string,
  direction: Direction,
  takes: Metric['takes'],
  measure: (predictions: Predictions, targets: Column) => Iterable<[part: number, whole: number]>,
  finish = (ratio: number): number => ratio,
): Metric {
  function start(targets: Column): Meter {
    let [parts, wholes] = [0, 0];
    return {
      add(predictions) {
        for (const [part, whole] of measure(predictions, targets))
          [parts, wholes] = [parts + part, wholes + whole];
      },
      result: () => ({ metrics: { [name]: finish(parts / wholes) } }),
    };
  }
  return { reports: { [name]: direction }, takes, start };
}
