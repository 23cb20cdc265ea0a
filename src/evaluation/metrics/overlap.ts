// The intersection over union of masks. Pixels are counted over the whole split, and divided once.
import { mean, range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { oneOrMany } from '../../common/schema.ts';
import type { Column, MaskColumn } from '../../data/columns.ts';
import { className } from '../../data/formats/names.ts';
import { metrics } from './metric.ts';
import { classNumber, countInto } from './scores.ts';
import type { Tally } from './tallies.ts';

/** NaN for a class that neither occurs nor is predicted. */
function iouOf({ hits, predicted, actual }: Tally): number {
  return hits / (predicted + actual - hits);
}

metrics.define({
  type: 'meanIoU',
  version: 1,
  description:
    "The mean intersection over union of the classes that occur or are predicted, as scikit-learn's macro `jaccard_score`. The output `iou` has each class's. Always reported for masks.",
  options: {
    without: oneOrMany(className)
      .optional()
      .describe('These classes, such as the background, are left out of the mean.'),
  },
  create({ without = [] }) {
    function averaged(column: Column): number[] {
      const left = without.map((name) => classNumber(column, name, 'without'));
      return range((column as MaskColumn).names.length).filter((id) => !left.includes(id));
    }
    return {
      reports: { meanIoU: 'max' },
      takes: ['masks'],
      files: ['iou'],
      check(column) {
        if (averaged(column).length === 0) throw new UserError('This leaves no class to score.', ['without']);
      },
      start(column) {
        const { names } = column as MaskColumn;
        const tallies = names.map(() => ({ hits: 0, predicted: 0, actual: 0 }));
        return {
          add: (predictions) => countInto(tallies, predictions, column),
          result() {
            const each = tallies.map(iouOf);
            const present = averaged(column)
              .map((id) => each[id])
              .filter((iou) => !Number.isNaN(iou));
            const byName = Object.fromEntries(names.map((name, id) => [name, each[id]]));
            return {
              metrics: { meanIoU: mean(present) },
              files: { 'iou.json': `${JSON.stringify(byName)}\n` },
            };
          },
        };
      },
    };
  },
});
