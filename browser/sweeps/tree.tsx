// The epochs that a sweep's copies share, as a tree.

import { useMemo } from 'preact/hooks';
import { range } from '../../src/common/collections.ts';
import { counted } from '../../src/common/format.ts';
import type { Branch, Tree as Shared } from '../../src/report/content/prefixes.ts';
import { secondsText } from '../../src/runs/format.ts';
import { Sign } from '../charts/drawing.tsx';
import { Figure, useWidth } from '../charts/figure.tsx';
import { LETTER } from '../charts/plot.ts';
import { pointed, togglePicked, usePicks } from '../picks.ts';
import { isBroken } from '../stops.ts';
import { type Tip, withTip } from '../tooltip.tsx';

const [ROW, TOP, LEFT, SHORTEST_TRACK, LONGEST_TRACK] = [22, 26, 46, 200, 760];

/** `fork` is the span of heights over which its branches part. */
type Placed = Branch & { y: number; fork?: [number, number] };

function placed(roots: readonly Branch[]): Placed[] {
  const all: Placed[] = [];
  let rows = 0;
  function place(branch: Branch): number {
    const heights = branch.branches.map(place);
    const fork: Placed['fork'] = heights.length > 0 ? [heights[0], heights[heights.length - 1]] : undefined;
    const y = fork ? (fork[0] + fork[1]) / 2 : TOP + ROW * (rows++ + 0.5);
    all.push({ ...branch, y, fork });
    return y;
  }
  roots.forEach(place);
  return all;
}

function tipOf({ from, to, copies, seconds, leaf }: Branch): Tip {
  const span = to > from + 1 ? `epochs ${from + 1} to ${to}` : `epoch ${to}`;
  if (leaf) {
    const rows = to > from ? [{ label: `its own ${span}`, value: secondsText(seconds) }] : [];
    return {
      title: leaf.label,
      rows,
      notes: [leaf.stop?.text, leaf.stop?.why].flatMap((note) => note ?? []),
    };
  }
  const rows = [
    { label: 'trained once, in', value: secondsText(seconds) },
    { label: 'which saved', value: secondsText(seconds * (copies - 1)) },
  ];
  return { title: `${span}, shared by ${copies}`, rows };
}

function Leaf({ branch, x, isPicked }: { branch: Placed; x(epoch: number): number; isPicked: boolean }) {
  const { from, to, y, leaf: { label = '', setting = '', colour = '', stop } = {} } = branch;
  const isLit = pointed.use((keys) => !!keys?.includes(setting));
  const hasBroken = isBroken(stop?.kind);
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the table has the same choice for the keyboard.
    <g
      class={isLit || isPicked ? 'leaf strong' : 'leaf'}
      {...withTip(() => tipOf(branch))}
      onClick={() => togglePicked(setting)}
    >
      <rect
        x={x(from)}
        y={y - ROW / 2}
        width={x(to) - x(from) + 12}
        height={ROW}
        fill="none"
        pointer-events="all"
      />
      <path d={`M${x(from)} ${y}H${x(to)}`} stroke={colour} />
      <Sign
        shape={hasBroken ? 'cross' : stop ? 'square' : 'dot'}
        colour={hasBroken ? 'var(--bad)' : colour}
        x={x(to)}
        y={y}
      />
      <text class="plain" x={x(to) + 10} y={y + 4}>
        {label}
        {stop && (
          <tspan class="detail" dx="8">
            {stop.kind}
          </tspan>
        )}
      </text>
    </g>
  );
}

export function Tree({ tree: { name, roots, asked, trained, savedSeconds } }: { tree: Shared }) {
  const [box, room] = useWidth();
  const branches = useMemo(() => placed(roots), [roots]);
  const picks = usePicks(useMemo(() => branches.flatMap(({ leaf }) => leaf?.setting ?? []), [branches]));
  const longest = Math.max(...branches.map(({ to }) => to));
  const labelWidth =
    24 + LETTER * Math.max(...branches.map(({ leaf }) => `${leaf?.label} ${leaf?.stop?.kind ?? ''}`.length));
  const track = Math.max(SHORTEST_TRACK, Math.min(LONGEST_TRACK, room - LEFT - labelWidth - 16));
  const x = (epoch: number): number => Math.round(LEFT + (track * epoch) / longest);
  const height = TOP + ROW * branches.filter(({ leaf }) => leaf).length;
  const ticks = range(longest + 1).filter((epoch) => epoch % Math.ceil((longest * 40) / track) === 0);
  const rows = () => [
    ['copy', 'from epoch', 'to epoch', 'shared by', 'seconds'],
    ...branches
      .filter(({ from, to }) => to > from)
      .map(({ leaf, from, to, copies, seconds }) => [leaf?.label, from + 1, to, copies, seconds]),
  ];
  const note = `${trained} of ${counted(asked, 'epoch')} had to be trained, which saved ${secondsText(savedSeconds)}`;
  return (
    <Figure title={`The epochs that ${name} shares`} note={note} rows={rows} isWide>
      <div class="scroll tree" ref={box}>
        <svg
          class="drawing"
          role="img"
          aria-label="The epochs that the copies share"
          width={Math.ceil(x(longest) + labelWidth)}
          height={height}
        >
          <text y="12">epoch</text>
          <path class="grid" d={ticks.map((epoch) => `M${x(epoch)} ${TOP - 6}V${height}`).join('')} />
          {ticks.map((epoch) => (
            <text x={x(epoch)} y="12" text-anchor="middle">
              {epoch}
            </text>
          ))}
          {branches.map((branch) => {
            const { from, to, y, fork, copies, leaf } = branch;
            if (!fork)
              return (
                <Leaf
                  key={leaf?.label}
                  branch={branch}
                  x={x}
                  isPicked={picks.isPicked([leaf?.setting ?? ''])}
                />
              );
            return (
              <g>
                <path class="fork" d={`M${x(to)} ${fork[0]}V${fork[1]}`} />
                <rect
                  class="shared"
                  x={x(from)}
                  y={y - 3}
                  width={x(to) - x(from)}
                  height="6"
                  tabindex={0}
                  {...withTip(() => tipOf(branch))}
                />
                {x(to) - x(from) > 30 && (
                  <text x={(x(from) + x(to)) / 2} y={y - 7} text-anchor="middle">
                    ×{copies}
                  </text>
                )}
              </g>
            );
          })}
        </svg>
      </div>
    </Figure>
  );
}
