// Named entities and other runs of tagged words, counted as conlleval and seqeval count them.
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import type { Column } from '../../data/columns.ts';
import { entitiesIn, isEntityTag } from '../../data/text/entities.ts';
import { argMax } from '../../tensors/arrays.ts';
import { decisions } from './decisions.ts';
import { metrics } from './metric.ts';
import { FROM_TALLY, type Tally } from './tallies.ts';

function namesOf(column: Column): string[] {
  return column.kind === 'tags' ? column.names : [];
}

/** Each entity as a text, so that two can be compared. */
function entityTexts(tags: readonly string[]): string[] {
  return entitiesIn(tags).map(({ first, last, type }) => `${first} ${last} ${type}`);
}

metrics.define({
  type: 'entityF1',
  version: 1,
  description:
    "The F1 score of whole entities, as conlleval's and seqeval's. Also reports `entityPrecision` and `entityRecall`.",
  options: {},
  create: () => ({
    reports: { entityF1: 'max', entityPrecision: 'max', entityRecall: 'max' },
    takes: ['tags'],
    check(targets) {
      const stray = namesOf(targets).find((name) => !isEntityTag(name));
      if (stray === undefined) return;
      const advice = /^\d+$/.test(stray)
        ? "Name the numbers under the format's `labels`."
        : 'Use `f1` for such tags.';
      throw new UserError(`entityF1 needs tags such as O, B-PER and I-PER, and not "${stray}". ${advice}`);
    },
    start(column) {
      const names = namesOf(column);
      const tally: Tally = { hits: 0, predicted: 0, actual: 0 };
      return {
        add(predictions) {
          for (const row of range(predictions.targets.shape[0])) {
            const words = decisions(predictions, column, row);
            const predicted = entityTexts(words.map(({ scores }) => names[argMax(scores)]));
            const actual = new Set(entityTexts(words.map(({ label }) => names[label])));
            tally.hits += predicted.filter((entity) => actual.has(entity)).length;
            tally.predicted += predicted.length;
            tally.actual += actual.size;
          }
        },
        result() {
          const { f1, precision, recall } = FROM_TALLY;
          return {
            metrics: { entityF1: f1(tally), entityPrecision: precision(tally), entityRecall: recall(tally) },
          };
        },
      };
    },
  }),
});
