// The metrics of the nodes that are not swept.
import type { Grid } from '../../src/runs/tables.ts';

export function Metrics({ grid: { rows, note } }: { grid: Grid }) {
  return (
    <div class="card">
      <dl class="metrics">
        {rows.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {note && <p class="foot">{note}</p>}
    </div>
  );
}
