// What `pipe diff` says of two runs: what went in, beside what came out.
import { useMemo, useState } from 'preact/hooks';
import { groupBy } from '../../src/common/collections.ts';
import { counted, listed } from '../../src/common/format.ts';
import type { ComparedRun, Comparison } from '../../src/report/content/comparison.ts';
import { compareSnapshots, type Difference, type Differences as Found } from '../../src/runs/diff.ts';
import { changeText, numberText, sideText, verdictText } from '../../src/runs/format.ts';
import { Tool } from '../controls.tsx';

const FIRST_ROWS = 8;

interface Line {
  name: string;
  /** Which of a swept node's copies it is about. */
  copy?: string;
  before: string;
  after: string;
  remark?: string;
}

function lineOf({ name, before, after, detail }: Difference, textOf: (value: unknown) => string): Line {
  const [, node, copy, rest] = /^([\w-]+)\[(.*)\](.*)$/s.exec(name) ?? [];
  const sides = { before: textOf(before), after: textOf(after) };
  return { name: node ? node + rest : name, copy, ...sides, remark: detail && listed(detail, 5) };
}

/** The same difference in many copies of a node is one line. */
function linesOf(differences: readonly Difference[], textOf = sideText): Line[] {
  const lines = differences.map((difference) => lineOf(difference, textOf));
  const groups = groupBy(lines, ({ name, before, after }) => JSON.stringify([name, before, after]));
  return [...groups.values()].map((own) =>
    own.length > 1 ? { ...own[0], copy: `in ${own.length} copies` } : own[0],
  );
}

/** The last nodes come first, since theirs are the results that the others lead to. */
function metricLines(metrics: Found['metrics']): Line[] {
  const lines = metrics.map((each) => ({
    ...lineOf(each, (value) => (typeof value === 'number' ? numberText(value) : '–')),
    remark: each.change === null ? '' : changeText(each.change),
  }));
  return [...groupBy(lines, ({ name }) => name.split('.')[0]).values()].reverse().flat();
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
      {lines.slice(0, showsAll ? undefined : FIRST_ROWS).map(({ name, copy, before, after, remark }) => (
        <tr key={`${name} ${copy} ${before} ${after}`}>
          <td>
            {name} <small>{copy}</small>
          </td>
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
  const results = {
    status: linesOf(status),
    claims: linesOf(claims, verdictText),
    metrics: metricLines(metrics),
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
