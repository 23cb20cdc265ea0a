// The precision, recall, F1 and support of each class, as in scikit-learn's classification report.
import { grouped } from '../../src/common/format.ts';
import { FROM_TALLY } from '../../src/evaluation/metrics/tallies.ts';
import type { Scored } from '../../src/report/content/mistakes.ts';
import { useSetting } from '../address.ts';
import { saveCsv } from '../charts/save.tsx';
import { Tool } from '../controls.tsx';

const { precision, recall, f1 } = FROM_TALLY;
const FIGURES = ['precision', 'recall', 'F1', 'support'];
/** With more classes than this, the worst come first. */
const FEW = 30;

export function Classes({ scored }: { scored: Scored }) {
  const { classes = [], classCount = 0, confusion } = scored;
  const headings = [confusion ? 'class' : 'label', ...FIGURES];
  const [sort, setSort] = useSetting('mistakes.sort', classes.length > FEW ? 'F1' : headings[0]);
  const [by, sign] = sort.startsWith('-') ? [sort.slice(1), -1] : [sort, 1];
  const column = Math.max(0, headings.indexOf(by));
  const rows = classes.map((tally, at) => ({
    name: tally.name,
    numbers: [at, precision(tally), recall(tally), f1(tally), tally.actual],
    isAbsent: tally.actual + tally.predicted === 0,
  }));
  rows.sort(
    (a, b) => (column > 0 ? +a.isAbsent - +b.isAbsent : 0) || sign * (a.numbers[column] - b.numbers[column]),
  );
  const title = `each ${headings[0]}`;
  const save = () =>
    saveCsv(title, [headings, ...rows.map(({ name, numbers }) => [name, ...numbers.slice(1)])]);
  return (
    <figure class="card trials classes" aria-label={title}>
      <figcaption>
        <span>
          {title}{' '}
          {classes.length < classCount && (
            <span class="muted">
              the {grouped(classes.length)} worst of {grouped(classCount)}
            </span>
          )}
        </span>
        <span class="tools">
          <Tool title="Save its numbers" onClick={save}>
            CSV
          </Tool>
        </span>
      </figcaption>
      <div class="scroll">
        <table>
          <thead>
            <tr>
              {headings.map((heading, at) => (
                <th
                  class={at > 0 ? 'number' : undefined}
                  aria-sort={at === column ? (sign > 0 ? 'ascending' : 'descending') : undefined}
                >
                  <button type="button" onClick={() => setSort(sort === heading ? `-${heading}` : heading)}>
                    {heading}
                  </button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map(({ name, numbers: [at, ...numbers], isAbsent }) => (
              <tr key={at}>
                <td dir="auto">{name}</td>
                {numbers.map((number, place) => (
                  <td class="number">{place === 3 ? grouped(number) : isAbsent ? '–' : number.toFixed(3)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </figure>
  );
}
