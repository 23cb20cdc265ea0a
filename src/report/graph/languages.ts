// The graph for other programs to draw. Boxes go by number, so that a name is only ever a label.
import { unique } from '../../common/collections.ts';
import { oneLine } from '../../runs/format.ts';
import { type Box, COLOURS } from './boxes.ts';

function edgesOf(boxes: readonly Box[], arrow: string): string[] {
  const numbers = new Map(boxes.map(({ name }, index) => [name, index]));
  return boxes.flatMap(({ upstream }, index) =>
    upstream.map((name) => `  n${numbers.get(name)} ${arrow} n${index}`),
  );
}

export function asMermaid(boxes: readonly Box[]): string {
  const escaped = (text: string): string =>
    oneLine(text).replaceAll(/["#&<>`%$\\]/g, (mark) => `#${mark.charCodeAt(0)};`);
  const nodes = boxes.map(
    ({ name, kind, tally, status }, index) =>
      `  n${index}["${[name, kind, tally].map(escaped).join('<br>')}"]:::${status}`,
  );
  const classes = unique(boxes.map(({ status }) => status)).map(
    (status) =>
      `  classDef ${status} fill:${COLOURS[status].fill},stroke:${COLOURS[status].stroke},color:#1c2129`,
  );
  return ['flowchart LR', ...nodes, ...edgesOf(boxes, '-->'), ...classes, ''].join('\n');
}

export function asDot(boxes: readonly Box[]): string {
  const escaped = (text: string): string =>
    oneLine(text).replaceAll(/["\\]/g, '\\$&').replaceAll('&', '&amp;');
  const nodes = boxes.map(({ name, kind, tally, status }, index) => {
    const { fill, stroke } = COLOURS[status];
    return `  n${index} [label="${[name, kind, tally].map(escaped).join('\\n')}", fillcolor="${fill}", color="${stroke}"]`;
  });
  const style = ['  rankdir=LR', '  node [shape=box, style="rounded,filled", fontname="sans-serif"]'];
  return ['digraph pipeline {', ...style, ...nodes, ...edgesOf(boxes, '->'), '}', ''].join('\n');
}
