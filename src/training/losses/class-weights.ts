// A weight for each class. As in PyTorch, the summed loss is divided by the weights of the targets, and not by their number.
import * as z from 'zod';
import { sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import type { Choice } from '../../common/registry.ts';
import { either, nonNegative } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { classNumbers } from '../../data/batching/parts.ts';
import { type Column, type DataFacts, describeColumn, type SplitFacts } from '../../data/columns.ts';
import type { Loss } from './loss.ts';

export type ClassWeights = 'balanced' | Record<string, number>;

export const classWeightsOption = either<ClassWeights>((value) =>
  typeof value === 'string' ? z.enum(['balanced']) : z.record(z.string(), nonNegative),
)
  .optional()
  .describe(
    "A weight for each class by its name, and 1 for the others. `balanced` is inversely proportional to the class's count in the training split.",
  );

const namesOf = (column: Column | undefined): string[] => (column && 'names' in column ? column.names : []);

/** In the order of the model's outputs. */
function weightsFor(weights: ClassWeights, column: Column | undefined): number[] {
  if (weights === 'balanced') throw new Error('Balanced class weights were not worked out.');
  return namesOf(column).map((name) => (Object.hasOwn(weights, name) ? weights[name] : 1));
}

/** Scales one-hot or soft targets of [rows, classes]. */
export function weighted(
  wanted: Tensor,
  weights: ClassWeights | undefined,
  column: Column | undefined,
): Tensor {
  return weights ? tf.mul(wanted, tf.tensor1d(weightsFor(weights, column))) : wanted;
}

/** The `size` of a loss with these weights. Mixed targets count as 1 each, as in PyTorch. */
export function weightedSize(weights: ClassWeights | undefined): Loss['size'] {
  if (!weights) return undefined;
  return ({ shape, dtype, values }, column) => {
    if (dtype !== 'int32') return shape[0];
    const each = weightsFor(weights, column);
    let total = 0;
    // What is not scored has a negative number.
    for (const label of values) if (label >= 0) total += each[label];
    return total;
  };
}

/** scikit-learn's `compute_class_weight`, over the classes that the split has. */
function balanced(targets: Column, data: DataFacts, split: string): Record<string, number> {
  const found: SplitFacts | undefined = data.splits[split];
  if (!found?.hasTargets || namesOf(data.targets).length === 0)
    throw new UserError(
      `\`balanced\` counts the classes of the split ${split}, which ${found ? 'has none' : 'is missing'}. Give the weights by name.`,
    );
  const counts = found.classCounts ?? found.targetCounts;
  if (!counts)
    throw new UserError(
      'An older pipe read this data, and did not count its classes. Run its node with --force.',
    );
  const numbers = classNumbers(namesOf(data.targets), namesOf(targets));
  const mean = sum(counts) / counts.filter(Boolean).length;
  return Object.fromEntries(
    counts.flatMap((count, label) => (count > 0 ? [[namesOf(targets)[numbers[label]], mean / count]] : [])),
  );
}

/**
 * The loss with its `classWeights` checked, and as numbers. So a key holds the weights themselves, and the model
 * remembers them for `validate`. A plugin's option of that name is its own affair.
 */
export function withClassWeights(
  loss: Choice,
  targets: Column | undefined,
  data: DataFacts,
  split: string,
): Choice {
  const given = loss.classWeights as ClassWeights | undefined;
  if (!given || typeof loss.version === 'string') return loss;
  const names = namesOf(targets);
  if (!targets || names.length === 0)
    throw new UserError(`\`classWeights\` needs classes, and the targets are ${describeColumn(targets)}.`);
  if (given === 'balanced') return { ...loss, classWeights: balanced(targets, data, split) };
  const unknown = Object.keys(given).find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new UserError(`The model has no class "${unknown}". ${suggestion(unknown, names)}`, [unknown]);
  if (sum(weightsFor(given, targets)) === 0)
    throw new UserError('Every class has the weight 0, so nothing would be learned.');
  return loss;
}
