// What `pipe diff` says of two runs: what went in, beside what came out.
import { useMemo, useState } from 'preact/hooks';
import { groupBy } from '../../src/common/collections.ts';
import { counted, listed } from '../../src/common/format.ts';
import type { ComparedRun, Comparison } from '../../src/report/content/comparison.ts';
import { compareSnapshots, type Difference } from '../../src/runs/diff.ts';
import { changeText, numberText, sideText } from '../../src/runs/format.ts';
import { Tool } from '../controls.tsx';

const FIRST_ROWS = 12;

interface Line {
  name: string;
  before: string;
  after: string;
  remark?: string;
}

/** The same difference in many copies of a node is one line. */
function linesOf(differences: readonly Difference[], textOf = sideText): Line[] {
  const lines = differences.map(({ name, before, after, detail }) => ({
    name,
    before: textOf(before),
    after: textOf(after),
    remark: detail && listed(detail, 5),
  }));
  const withoutCopy = (name: string): string => name.replace(/^([\w-]+)\[.*\]/, '$1');
  const groups = groupBy(lines, ({ name, before, after }) =>
    JSON.stringify([withoutCopy(name), before, after]),
  );
  return [...groups.values()].map(([first, ...rest]) =>
    rest.length > 0
      ? { ...first, name: withoutCopy(first.name), remark: `in ${rest.length + 1} copies` }
      : first,
  );
}

function Part({ title, lines }: { title: string; lines: Line[] }) {
  const [showsAll, setShowsAll] = useState(false);
  if (lines.length === 0) return null;
  const rest = showsAll ? 0 : lines.length - FIRST_ROWS;
  return (
    <tbody>
      <tr>
        <th colSpan={4} scope="rowgroup">
          {title}
        </th>
      </tr>
      {lines.slice(0, showsAll ? undefined : FIRST_ROWS).map(({ name, before, after, remark }) => (
        <tr key={name}>
          <td>{name}</td>
          <td>{before}</td>
          <td>{after}</td>
          <td class="muted">{remark}</td>
        </tr>
      ))}
      {rest > 0 && (
        <tr>
          <td colSpan={4}>
            <Tool onClick={() => setShowsAll(true)}>list the other {rest}</Tool>
          </td>
        </tr>
      )}
    </tbody>
  );
}

interface SideProps {
  title: string;
  labels: string[];
  parts: Record<string, Line[]>;
  note?: string;
}

function Side({ title, labels, parts, note }: SideProps) {
  const isSame = Object.values(parts).every(({ length }) => length === 0);
  return (
    <div class="card differences">
      <div class="scroll">
        <table aria-label={title}>
          <thead>
            <tr>
              <th>{title}</th>
              {labels.map((label) => (
                <th>{label}</th>
              ))}
              <td />
            </tr>
          </thead>
          {Object.entries(parts).map(([name, lines]) => (
            <Part key={name} title={name} lines={lines} />
          ))}
        </table>
      </div>
      {(isSame || note) && <p class="foot">{isSame ? 'Nothing differs.' : note}</p>}
    </div>
  );
}

interface DifferencesProps {
  before: ComparedRun;
  after: ComparedRun;
  folders: Comparison['folders'];
}

export function Differences({ before, after, folders }: DifferencesProps) {
  const { params, nodes, options, data, code, environment, status, claims, metrics, sameMetrics } = useMemo(
    () => compareSnapshots(before.snapshot, after.snapshot, (digest) => new Map(folders).get(digest)),
    [before, after, folders],
  );
  const labels = [before.label, after.label];
  const causes = Object.entries({ params, nodes, options, data, code, environment }).map(([name, own]) => [
    name,
    linesOf(own),
  ]);
  const valueText = (value: number | null): string => (value === null ? '–' : numberText(value));
  const results = {
    status: linesOf(status),
    claims: linesOf(claims, (holds) => (holds === null ? 'not checked' : holds ? 'holds' : 'false')),
    metrics: metrics.map(({ name, before, after, change }) => ({
      name,
      before: valueText(before),
      after: valueText(after),
      remark: change === null ? '' : changeText(change),
    })),
  };
  const same =
    sameMetrics > 0 ? `${counted(sameMetrics, 'other metric is', 'other metrics are')} the same.` : undefined;
  return (
    <div class="columns">
      <Side title="What went in" labels={labels} parts={Object.fromEntries(causes)} />
      <Side title="What came out" labels={labels} parts={results} note={same} />
    </div>
  );
}
