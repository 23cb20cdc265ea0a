// A model's raw output, in its users' terms: a class, numbers, or a text.
import { range, sum } from '../../common/collections.ts';
import type { Column } from '../../data/columns.ts';
import { argMax, type NdArray, rowOf } from '../../tensors/arrays.ts';

export interface Prediction {
  /** Where the input came from: a file, or a file and a line. */
  sample: string;
  /** For a table: the row as the file has it. */
  row?: Record<string, unknown>;
  /** For a classifier: the likeliest class, and each class's probability. */
  class?: string;
  probabilities?: Record<string, number>;
  /** For a model that writes text. */
  text?: string;
  /** For any other model: its output, flattened. */
  values?: number[];
}

const sigmoid = (score: number): number => 1 / (1 + Math.exp(-score));

function softmax(scores: number[]): number[] {
  const largest = scores[argMax(scores)];
  const weights = scores.map((score) => Math.exp(score - largest));
  const total = sum(weights);
  return weights.map((weight) => weight / total);
}

/** Under binary cross entropy each output is a logit of its own, and a single one stands for the second of two classes. */
export function interpret(
  output: NdArray,
  targets: Column | undefined,
  loss: string | undefined,
): Omit<Prediction, 'sample'>[] {
  const isBinary = loss === 'binaryCrossEntropy';
  return range(output.shape[0]).map((row) => {
    const scores = [...rowOf(output, row)];
    if (targets?.kind !== 'classes') {
      if (targets && loss === 'crossEntropy') return { values: softmax(scores) };
      return { values: isBinary ? scores.map(sigmoid) : scores };
    }
    const logits = isBinary && scores.length === 1 ? [-scores[0], scores[0]] : scores;
    const shares = isBinary ? logits.map(sigmoid) : softmax(logits);
    const probabilities = Object.fromEntries(targets.names.map((name, id) => [name, shares[id]]));
    return { class: targets.names[argMax(logits)], probabilities };
  });
}
