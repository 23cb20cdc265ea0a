// A model's raw output, in its users' terms: a class, numbers, or a text.
import { range, sum } from '../../common/collections.ts';
import type { Column } from '../../data/columns.ts';
import { entitiesIn, isEntityTag } from '../../data/text/entities.ts';
import { isSigmoidLoss } from '../../models/definition.ts';
import { argMax, type NdArray, rowOf } from '../../tensors/arrays.ts';

export interface Prediction {
  /** Where the input came from: a file, or a file and a line. */
  sample: string;
  /** For a table: the row as the file has it. */
  row?: Record<string, unknown>;
  /** For a classifier: the likeliest class or the one that its threshold chooses, and each class's probability. */
  class?: string;
  probabilities?: Record<string, number>;
  /** For a model that writes text: what it wrote. For a masked language model: the text with its masks filled in. */
  text?: string;
  /** For a masked language model: the product of the probabilities of what it filled in. */
  probability?: number;
  /** For a model that tags words: each word and its tag, and if those mark entities, the entities. */
  words?: string[];
  tags?: string[];
  entities?: { text: string; type: string }[];
  /** For a model that segments: the number of each pixel's class, at the picture's own size, and each class's share of them. */
  mask?: NdArray;
  areas?: Record<string, number>;
  /** That mask as a PNG file, with the values or colours that the training masks had. */
  maskFile?(): Uint8Array;
  /** For any other model: its output, flattened. */
  values?: number[];
  /** For a model of multi-label targets that has thresholds: 1 for each label that it predicts, and 0 for the others. */
  labels?: number[];
}

export type Answer = Omit<Prediction, 'sample' | 'row'>;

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
  decided?: NdArray,
): Answer[] {
  const isBinary = loss !== undefined && isSigmoidLoss({ type: loss });
  return range(output.shape[0]).map((row) => {
    const scores = [...rowOf(output, row)];
    // An objective may have trained a model for something else than the classes that it was built with.
    if (targets?.kind !== 'classes' || (!loss && scores.length !== targets.names.length)) {
      if (targets && loss === 'crossEntropy') return { values: softmax(scores) };
      const labels = decided && { labels: [...rowOf(decided, row)] };
      return { values: isBinary ? scores.map(sigmoid) : scores, ...labels };
    }
    const logits = isBinary && scores.length === 1 ? [-scores[0], scores[0]] : scores;
    const shares = isBinary ? logits.map(sigmoid) : softmax(logits);
    const probabilities = Object.fromEntries(targets.names.map((name, id) => [name, shares[id]]));
    return { class: targets.names[decided?.values[row] ?? argMax(logits)], probabilities };
  });
}

/** As the data of taggers has them: runs of letters and digits, with each Chinese character and each mark on its own. */
export function wordsIn(text: string): string[] {
  return text.match(/(?:(?!\p{sc=Han})[\p{L}\p{M}\p{N}])+|\S/gu) ?? [];
}

/** `found` lacks the words that the model did not read. They get an empty tag. */
export function tagged(
  text: string,
  words: string[],
  found: readonly string[],
  names: readonly string[],
): Answer {
  const tags = words.map((_, at) => found[at] ?? '');
  if (!names.every(isEntityTag)) return { words, tags };
  let end = 0;
  const ends = words.map((word) => {
    end = text.indexOf(word, end) + word.length;
    return end;
  });
  const entities = entitiesIn(tags.map((tag) => tag || 'O')).map(({ type, first, last }) => ({
    text: text.slice(ends[first] - words[first].length, ends[last]),
    type,
  }));
  return { words, tags, entities };
}

/** The text's own spaces stay, and those that a token brings do not. */
export function filledIn(
  text: string,
  mask: string,
  fillings: readonly { token: string; share: number }[],
): Answer {
  let next = 0;
  return {
    text: text.replaceAll(mask, () => fillings[next++]?.token.trim().replace(/^##(?=.)/, '') ?? mask),
    probability: fillings.reduce((product, { share }) => product * share, 1),
  };
}
