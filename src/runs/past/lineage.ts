// Where a past run's model came from, as far as the run's record tells.
import { parseReference } from '../../common/links.ts';
import type { RecordedData, RecordedModel } from '../../engine/recorded.ts';
import { lastResult, type View, type ViewNode, type ViewStep } from '../view.ts';

const indexes = new WeakMap<View, Map<string, ViewNode>>();

export function upstreamNodes(view: View, { upstream }: ViewNode): ViewNode[] {
  const byId = indexes.get(view) ?? new Map(view.nodes.map((node) => [node.id, node]));
  indexes.set(view, byId);
  return upstream.flatMap((id) => byId.get(id) ?? []);
}

/** The node that an option's text names. */
export function linkedNode(view: View, node: ViewNode, text: unknown): ViewNode | undefined {
  const name = typeof text === 'string' ? parseReference(text)?.name : undefined;
  return upstreamNodes(view, node).find((each) => each.name === name);
}

export function isTrained({ id, series }: ViewNode): boolean {
  return series === id;
}

/** The node itself, and those that its weights may come from. The nearest come first. */
function ancestorsOf(view: View, node: ViewNode): ViewNode[] {
  const ancestors = new Set([node]);
  for (const each of ancestors) {
    const isFresh = each.type === 'buildModel' && (each.options.reset as string[] | undefined)?.includes('*');
    for (const parent of isFresh ? [] : upstreamNodes(view, each))
      if (['model', 'state', 'files'].includes(parent.offers)) ancestors.add(parent);
  }
  return [...ancestors];
}

export interface Epoch {
  series: ViewNode;
  step: ViewStep;
}

/** The epoch whose very weights a node passes on, as `checkpoint` and `select` do. */
export function epochBehind(view: View, node: ViewNode): Epoch | undefined {
  const last = lastResult(node);
  if (!last || isTrained(node)) return last && { series: node, step: last };
  const chosen = (last.outputs.weights ?? last.outputs.state)?.digest;
  const hasIt = ({ outputs }: ViewStep): boolean =>
    Object.values(outputs).some(({ digest }) => digest === chosen);
  const epochs = ancestorsOf(view, node)
    .filter(isTrained)
    .flatMap((series) => series.steps.filter(hasIt).map((step) => ({ series, step })));
  // Epochs in which nothing moves have the same weights.
  return epochs.find(({ step }) => step.epoch === last.metrics.epoch) ?? epochs[0];
}

/** Every text among some options, under its dotted path. */
function textsIn(value: unknown, path: readonly string[] = []): [option: string, text: string][] {
  if (typeof value === 'string') return [[path.join('.'), value]];
  return Object.entries(value ?? {}).flatMap(([name, item]) => textsIn(item, [...path, name]));
}

/** What the check for leaks needs. */
export function trainingOf(view: View, node: ViewNode): Pick<RecordedModel, 'learned' | 'data'> {
  const learned: RecordedModel['learned'] = [];
  const sources = new Set<ViewNode>();
  for (const stage of ancestorsOf(view, node).filter(({ type }) => type === 'trainEpoch')) {
    const { data, split: usual = 'train' } = stage.options as {
      data: { data: string; split?: string }[];
      split?: string;
    };
    for (const { data: text, split = usual } of data) {
      const source = linkedNode(view, stage, text);
      if (!source) continue;
      sources.add(source);
      learned.push({ stage: stage.id, data: source.id, split });
    }
  }

  const data: Record<string, RecordedData> = {};
  for (const source of sources) {
    const { key, files = {} } = lastResult(source) ?? {};
    data[source.id] = { key, files: Object.values(files), links: {} };
    for (const [option, text] of textsIn(source.options)) {
      const parent = linkedNode(view, source, text);
      if (parent?.offers !== 'data') continue;
      sources.add(parent);
      data[source.id].links[option] = parent.id;
    }
  }
  return { learned, data };
}
