// Where the results came from.
import { counted } from '../../src/common/format.ts';
import type { Provenance as Content, Facts } from '../../src/report/content/provenance.ts';

function List({ facts, isCode }: { facts: Facts; isCode?: boolean }) {
  return (
    <dl class="facts">
      {facts.map(([name, value]) => (
        <>
          <dt>{name}</dt>
          <dd>{isCode ? <pre>{value}</pre> : value}</dd>
        </>
      ))}
    </dl>
  );
}

export function Provenance({
  provenance: { run, origins, fileCount, files, options },
}: {
  provenance: Content;
}) {
  return (
    <>
      <div class="columns">
        {run && (
          <div class="card">
            <h3>This run</h3>
            <List facts={run} />
          </div>
        )}
        <div class="card">
          <h3>Computed by</h3>
          <List facts={origins} />
        </div>
      </div>
      {fileCount > 0 && (
        <details class="card">
          <summary>{counted(fileCount, 'input file')}</summary>
          <List facts={files} isCode />
        </details>
      )}
      <details class="card">
        <summary>Every option, with defaults filled in</summary>
        <List facts={options} isCode />
      </details>
    </>
  );
}
