// All that the report shows, as plain data. Each entry is a section's, and `browser/page.tsx` draws it.
import type { View } from '../../runs/view.ts';
import { comparedRun, comparisonOf, type Others } from './comparison.ts';
import { curvesOf } from './curves.ts';
import { graphOf } from './graph.ts';
import { mistakesOf } from './mistakes.ts';
import { picturesIn } from './pictures.ts';
import { provenanceOf } from './provenance.ts';
import { withoutSecrets } from './secrets.ts';
import { activityOf, summaryOf } from './summary.ts';
import { sweepsOf } from './sweeps.ts';
import { textsOf } from './texts.ts';

export interface ContentOptions {
  /** The runs that the reader can compare it with. */
  others?: Others;
  /** False leaves out all that may show a sample of the data: the worst ones, a regression's points, pictures, texts, and the lists of a folder's files. */
  samples?: boolean;
}

export function contentOf(view: View, { others, samples = true }: ContentOptions = {}) {
  const comparison = others && comparisonOf(view, others, samples);
  const content = {
    summary: summaryOf(view),
    activity: activityOf(view),
    claims: view.claims,
    graph: graphOf(view),
    training: curvesOf(view),
    sweeps: sweepsOf(view),
    mistakes: mistakesOf(view, samples),
    texts: samples ? textsOf(view) : undefined,
    pictures: samples ? picturesIn(view) : undefined,
    comparison,
    // Apart from the others, since only this one changes on a live page.
    ownRun: comparison && comparedRun(view),
    provenance: provenanceOf(view),
  };
  return withoutSecrets(content, [view, ...(others?.views ?? [])]);
}

export type Content = ReturnType<typeof contentOf>;

export function hasSamples({ mistakes, texts, pictures }: Content): boolean {
  return !!(texts || pictures || mistakes?.scored.some(({ worst, points }) => worst.length > 0 || points));
}
