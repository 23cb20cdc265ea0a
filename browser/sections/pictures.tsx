// The pictures that steps made, with a slider for the epoch. An SVG goes into an <img>, where it can run nothing and load nothing.
import { unique } from '../../src/common/collections.ts';
import { counted } from '../../src/common/format.ts';
import type { Pictures as Content, Reel } from '../../src/report/content/pictures.ts';
import { useSetting, useSwitch } from '../address.ts';
import { Bar, Tool } from '../controls.tsx';

interface FrameProps {
  node: string;
  reel: Reel;
  epoch: number;
  sources: readonly string[];
}

/** A copy that has no picture of this epoch shows its latest before that. */
function Frame({ node, reel: { name, copy, frames }, epoch, sources }: FrameProps) {
  const frame = frames.findLast((each) => (each.epoch ?? 0) <= epoch) ?? frames[0];
  const [isWide, toggleWide] = useSwitch(`wide.${[node, name, copy].filter(Boolean).join('.')}`);
  const note = [copy, frame.epoch !== undefined && `epoch ${frame.epoch}`, frame.isBest && 'best'];
  return (
    <figure class={isWide ? 'card wide' : 'card'}>
      <figcaption>
        <span>
          {name} <span class="muted">{note.filter(Boolean).join(' · ')}</span>
        </span>
        <span class="tools">
          <Tool title="Draw it across the page" isOn={isWide} onClick={toggleWide}>
            wide
          </Tool>
        </span>
      </figcaption>
      <img alt={name} src={sources[frame.source]} />
    </figure>
  );
}

function Panel({ node, sources }: { node: Content['nodes'][number]; sources: readonly string[] }) {
  const { name, reels, copiesLeftOut } = node;
  const epochs = unique(reels.flatMap(({ frames }) => frames.flatMap(({ epoch }) => epoch ?? [])));
  epochs.sort((a, b) => a - b);
  // At its end, the slider follows a run that goes on.
  const [wanted, setWanted] = useSetting(`epoch.${name}`, 'last');
  const found = epochs.findIndex((epoch) => epoch >= Number(wanted));
  const at = found < 0 ? epochs.length - 1 : found;
  const moveTo = (place: number): void =>
    setWanted(place === epochs.length - 1 ? 'last' : String(epochs[place]));
  return (
    <div class="panel">
      <Bar title={name}>
        {epochs.length > 1 && (
          <label class="control epochs">
            epoch
            <input
              type="range"
              aria-label={`Epoch of ${name}`}
              aria-valuetext={`epoch ${epochs[at]}`}
              max={epochs.length - 1}
              value={at}
              onInput={({ currentTarget }) => moveTo(currentTarget.valueAsNumber)}
            />
            <span class="plain">{epochs[at]}</span>
          </label>
        )}
        {copiesLeftOut > 0 && (
          <span class="muted">without {counted(copiesLeftOut, 'more copy', 'more copies')}</span>
        )}
      </Bar>
      <div class="charts pictures">
        {reels.map((reel) => (
          <Frame
            key={`${reel.copy} ${reel.name}`}
            node={name}
            reel={reel}
            epoch={epochs[at]}
            sources={sources}
          />
        ))}
      </div>
    </div>
  );
}

export function Pictures({ pictures: { nodes, sources, leftOut } }: { pictures: Content }) {
  return (
    <>
      {nodes.map((node) => (
        <Panel key={node.name} node={node} sources={sources} />
      ))}
      {leftOut > 0 && (
        <p class="foot">
          Left out: {counted(leftOut, 'picture')} that the store no longer has, or that would make this page
          too large.
        </p>
      )}
    </>
  );
}
