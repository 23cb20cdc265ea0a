import { UserError } from '../../../common/errors.ts';
import { listed } from '../../../common/format.ts';
import { type Box, boxesOf } from '../../../report/graph/boxes.ts';
import { lanesOf } from '../../../report/graph/lanes.ts';
import { asDot, asMermaid } from '../../../report/graph/languages.ts';
import { MOST_BOXES } from '../../../report/graph/layout.ts';
import { graphFile } from '../../../report/graph/svg.ts';
import { oneLine } from '../../../runs/format.ts';
import type { PipelineFlags } from '../../flags.ts';
import { printJson } from '../../output.ts';
import { painterFor, STATUS_STYLES, table } from '../../terminal/text.ts';
import { viewOfFile } from './views.ts';

interface GraphFlags extends PipelineFlags {
  format?: 'terminal' | 'mermaid' | 'dot' | 'svg' | 'json';
  copies?: boolean;
}

function asTerminal(boxes: readonly Box[]): string {
  const paint = painterFor(process.stdout);
  const lanes = lanesOf(boxes);
  const rows = boxes.map(({ name, kind, status, tally, upstream }, index) => {
    const style = status === 'cached' || status === 'running' ? 'green' : STATUS_STYLES[status];
    const drawing = lanes?.[index]
      .split('●')
      .map((part) => paint('dim', part))
      .join(paint(style, '●'));
    const needs = drawing || upstream.length === 0 ? '' : `← ${listed(upstream, 6)}`;
    const dot = drawing ?? paint(style, '●');
    return [dot, oneLine(name), paint('dim', kind), paint(style, tally), oneLine(needs)];
  });
  return table(rows);
}

export async function graph(file: string, targets: string[], flags: GraphFlags): Promise<void> {
  const boxes = boxesOf(await viewOfFile(file, flags, targets), flags.copies);
  const { format = flags.json ? 'json' : 'terminal' } = flags;
  if (format === 'json') return printJson({ ok: true, nodes: boxes });
  if (format === 'svg' && boxes.length > MOST_BOXES)
    throw new UserError(
      `An SVG holds up to ${MOST_BOXES} nodes, and this has ${boxes.length}. Name some nodes, or use --format dot.`,
    );
  const writers = { terminal: asTerminal, mermaid: asMermaid, dot: asDot, svg: graphFile };
  process.stdout.write(writers[format](boxes));
}
