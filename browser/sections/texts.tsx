// What each model wrote, epoch by epoch.
import { counted } from '../../src/common/format.ts';
import type { Texts as Content, TextLine } from '../../src/report/content/texts.ts';
import { Bar } from '../controls.tsx';

function Sample({ lines }: { lines: TextLine[] }) {
  return (
    <dl class="card facts">
      {lines.map(({ label, kind, text, note }) => (
        <>
          <dt>{label}</dt>
          <dd class={kind} dir="auto">
            {text}
            {note && <i class="muted">{note}</i>}
          </dd>
        </>
      ))}
    </dl>
  );
}

export function Texts({ texts: { groups, leftOut } }: { texts: Content }) {
  return (
    <>
      {groups.map(({ name, samples }) => (
        <div key={name} class="panel">
          <Bar title={name}>
            <span class="muted">
              {samples.length > 0
                ? `the first ${counted(samples.length, 'sample')}`
                : 'no longer in the store'}
            </span>
          </Bar>
          <div class="columns texts">
            {samples.map((lines) => (
              <Sample lines={lines} />
            ))}
          </div>
        </div>
      ))}
      {leftOut > 0 && <p class="foot">Left out: {counted(leftOut, 'more output')}.</p>}
    </>
  );
}
