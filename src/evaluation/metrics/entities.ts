// Named entities and other runs of tagged words, counted as conlleval and seqeval count them.
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import type { Column } from '../../data/columns.ts';
import { argMax } from '../../tensors/arrays.ts';
import { decisions } from './decisions.ts';
import { metrics } from './metric.ts';
import { FROM_TALLY, type Tally } from './scores.ts';

/** Outside, or a word's place in an entity, and then the entity's type. L is another name for E, and U for S. */
const TAG = /^(O|[BIESLU](-.+)?)$/;

function namesOf(column: Column): string[] {
  return column.kind === 'tags' ? column.names : [];
}

/** Whether a word belongs to the entity of the word before it. So an I after an O starts an entity, as B does. */
function continues(before: string, tag: string): boolean {
  return 'BI'.includes(before[0]) && 'IEL'.includes(tag[0]) && before.slice(1) === tag.slice(1);
}

/** Each entity as a text that holds its first word, its last word and its type. */
function entitiesIn(tags: readonly string[]): string[] {
  const entities: string[] = [];
  for (let start = 0, end = 1; start < tags.length; start = end++) {
    while (end < tags.length && continues(tags[end - 1], tags[end])) end++;
    if (tags[start] !== 'O') entities.push(`${start} ${end} ${tags[start].slice(1)}`);
  }
  return entities;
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
      const stray = namesOf(targets).find((name) => !TAG.test(name));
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
            const predicted = entitiesIn(words.map(({ scores }) => names[argMax(scores)]));
            const actual = new Set(entitiesIn(words.map(({ label }) => names[label])));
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
