// A sweep's copies as a tree along the epochs: they share a branch for as long as their keys are the same.

import { groupBy, sum } from '../../common/collections.ts';
import { counted } from '../../common/format.ts';
import { pointOf } from '../../runs/records/folders.ts';
import type { ViewNode } from '../../runs/view.ts';
import { html, type Markup } from '../markup.ts';
import type { Series } from './curves.ts';

const [ROW, TOP, LEFT, TRACK, LETTER] = [22, 26, 12, 520, 6.8];

export interface Branch {
  /** It holds the epochs after `from`, up to `to`. */
  from: number;
  to: number;
  copies: ViewNode[];
  branches: Branch[];
}

export function branchesOf(copies: readonly ViewNode[], from = 0): Branch[] {
  const keyAt = (copy: ViewNode, index: number): string =>
    (copy.steps[index]?.made && copy.steps[index].key) || `end of ${copy.id}`;
  return [...groupBy(copies, (copy) => keyAt(copy, from)).values()].map((sharers) => {
    const [first, ...others] = sharers;
    let to = from;
    while (first.steps[to]?.made && others.every((copy) => keyAt(copy, to) === keyAt(first, to))) to++;
    return { from, to, copies: sharers, branches: others.length > 0 ? branchesOf(sharers, to) : [] };
  });
}

function epochsIn(branches: readonly Branch[]): number {
  return sum(branches.map((branch) => branch.to - branch.from + epochsIn(branch.branches)));
}

/** Nothing unless some epoch is shared. */
export function prefixTree({ copies, colourOf }: Series): Markup | undefined {
  const roots = branchesOf(copies);
  const lengths = copies.map(({ steps }) => steps.filter(({ made }) => made).length);
  const [asked, trained, longest] = [sum(lengths), epochsIn(roots), Math.max(...lengths)];
  if (asked === trained) return undefined;
  const x = (epoch: number): number => Math.round(LEFT + (TRACK * epoch) / longest);
  const drawn: Markup[] = [];
  let rows = 0;

  /** Gives the height at which it drew the branch. */
  function draw({ from, to, copies: sharers, branches }: Branch): number {
    const heights = branches.map(draw);
    const y =
      heights.length > 0 ? (heights[0] + heights[heights.length - 1]) / 2 : TOP + ROW * (rows++ + 0.5);
    const span = to > from + 1 ? `Epochs ${from + 1} to ${to}` : `Epoch ${to}`;
    if (heights.length > 0) {
      drawn.push(html`<path class="fork" d="M${x(to)} ${heights[0]}V${heights[heights.length - 1]}"/>`);
      drawn.push(
        html`<path class="shared" d="M${x(from)} ${y}H${x(to)}"><title>${span}, shared by ${sharers.length}</title></path>`,
      );
      if (x(to) - x(from) > 34)
        drawn.push(
          html`<text class="detail" x="${(x(from) + x(to)) / 2}" y="${y - 7}" text-anchor="middle">×${sharers.length}</text>`,
        );
    } else {
      const colour = colourOf(sharers[0]);
      drawn.push(html`<path d="M${x(from)} ${y}H${x(to)}" stroke="${colour}" stroke-width="2"/><circle cx="${x(to)}" cy="${y}" r="3.5" fill="${colour}"/>
<text x="${x(to) + 9}" y="${y + 4}">${pointOf(sharers[0].matrix)}</text>`);
    }
    return y;
  }
  roots.forEach(draw);

  const longestLabel = Math.max(...copies.map(({ matrix }) => pointOf(matrix).length));
  const [width, height] = [x(longest) + 16 + LETTER * longestLabel, TOP + ROW * rows];
  const ticks: Markup[] = [];
  for (let epoch = 0; epoch <= longest; epoch += Math.ceil(longest / 12))
    ticks.push(
      html`<path class="tick" d="M${x(epoch)} ${TOP - 6}V${height}"/><text class="detail" x="${x(epoch)}" y="12" text-anchor="middle">${epoch}</text>`,
    );
  return html`<figure class="card tree"><figcaption>Shared epochs <span class="muted">${counted(copies.length, 'copy', 'copies')} have ${counted(asked, 'epoch')}, and only ${trained} had to be trained</span></figcaption>
<div class="scroll"><svg role="img" aria-label="The epochs that the copies share" width="${Math.ceil(width)}" height="${height}">${ticks}${drawn}</svg></div></figure>`;
}
