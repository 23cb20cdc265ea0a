// The curves of each training node, and which of its layers train when.
import type { Curves } from '../../src/report/content/curves.ts';
import type { Sweeps } from '../../src/report/content/sweeps.ts';
import { Layers } from '../curves/layers.tsx';
import { Panel } from '../curves/panel.tsx';
import { useBadges } from '../sweeps/badges.ts';
import { useFilteredKeys } from '../sweeps/shown.ts';

const FIRST_SCHEDULES = 3;

export function Training({ training, sweeps }: { training: Curves[]; sweeps: Sweeps }) {
  const [filtered, badges] = [useFilteredKeys(sweeps), useBadges(sweeps)];
  return training.map(({ name, tracks, charts, layers }) => {
    const schedules = layers.map((schedule, at) => <Layers key={at} schedule={schedule} />);
    return (
      <div key={name} class="stage">
        <Panel
          id={name}
          title={name}
          tracks={tracks}
          metrics={charts}
          trained={[name]}
          filtered={filtered}
          badges={badges}
        >
          {schedules.slice(0, FIRST_SCHEDULES)}
        </Panel>
        {schedules.length > FIRST_SCHEDULES && (
          <details>
            <summary>The layers of {schedules.length - FIRST_SCHEDULES} more settings</summary>
            <div class="charts">{schedules.slice(FIRST_SCHEDULES)}</div>
          </details>
        )}
      </div>
    );
  });
}
