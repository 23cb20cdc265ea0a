// The results of `pipe eval` as one table: a row for each past model, with the settings in which the models differ.
import { filterEntries, groupBy, unique } from '../../common/collections.ts';
import { labelOf, type Matrix, REPEATS } from '../../expressions/axes.ts';
import { type Measurement, type MetricOptions, measurementsOf, mixedEpochs } from '../metrics.ts';
import type { View, ViewNode, ViewStep } from '../view.ts';
import { OWN_AXES, type StandIn } from './graft.ts';
import { upstreamNodes } from './lineage.ts';
import type { PastModel } from './models.ts';
import { settingAt, settingNames } from './settings.ts';

/** The table has columns of its own by these names. */
function columnFor(name: string): string {
  return [...OWN_AXES, 'model', 'status'].includes(name) ? `params.${name}` : name;
}

/** Gives a model's values of its axes, and of the settings that differ among `models`. It leaves out the axes `reduced`. */
export function differingSettings(
  models: readonly PastModel[],
  reduced: readonly string[] = [],
): (model: PastModel) => Matrix {
  const isReduced = ({ node }: PastModel, name: string): boolean =>
    reduced.includes(name) && name in node.matrix;
  function differs(name: string): boolean {
    const shown = models.filter((model) => !isReduced(model, name));
    const values = unique(shown.map((model) => labelOf(settingAt(model, name))));
    return values.length > 1 || shown.some(({ matrix }) => name in matrix);
  }
  const names = unique(models.flatMap(settingNames)).filter(differs);
  return (model) => {
    const entries = names.map((name) => [
      columnFor(name),
      isReduced(model, name) ? undefined : settingAt(model, name),
    ]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  };
}

/** The past models that a node evaluates. One that gathers several runs is of none. */
function sourcesOf(view: View, node: ViewNode, standIns: ReadonlyMap<string, StandIn>): StandIn[] {
  const lineage = new Set('run' in node.matrix ? [node] : []);
  for (const each of lineage) for (const parent of upstreamNodes(view, each)) lineage.add(parent);
  return [...lineage].flatMap(({ id }) => standIns.get(id) ?? []);
}

/** One step of an evaluating node, and where it belongs in the table. */
interface Cell {
  node: ViewNode;
  place: Pick<Measurement, 'run' | 'model' | 'matrix' | 'epoch'>;
  /** The same for the seeds and folds of one setting. */
  row: string;
  startedAt: number;
}

function cellsOf(node: ViewNode, sources: StandIn[], settings: Matrix, reduced: readonly string[]): Cell[] {
  const [first] = sources;
  const { model: past, label: run } = first ?? {};
  const isOwnAxis = (axis: string): boolean => !first || !(OWN_AXES.includes(axis) || axis in past.matrix);
  const matrix = filterEntries(node.matrix, (_, axis) => isOwnAxis(axis) && !reduced.includes(axis));
  const model = first && unique(sources.map((each) => each.model.node.name)).join(', ');
  const isEveryEpoch = past?.request.epoch === 'all';
  // Its score is that of an earlier epoch than its rivals', and the table must say so.
  const stop: ViewStep[] = !isEveryEpoch && past?.end && past.steps.length > 0 ? [past.end] : [];
  return node.steps.map((step) => {
    const chosen = sources.length === 1 ? first.recorded.steps.at(-1)?.epoch : undefined;
    const epoch = step.made || isEveryEpoch ? (step.epoch ?? chosen) : undefined;
    const place = { run, model, matrix: { ...settings, ...matrix }, epoch };
    return {
      node: { ...node, steps: [step, ...stop] },
      place,
      row: JSON.stringify({ ...place, epoch: isEveryEpoch && epoch }),
      startedAt: past ? Date.parse(past.view.run.startedAt) : Number.MAX_SAFE_INTEGER,
    };
  });
}

/** `view` is of the evaluating run, and `targets` are the names of the nodes to show. */
export function pastMeasurements(
  view: View,
  standIns: ReadonlyMap<string, StandIn>,
  targets: readonly string[],
  { only, seeds }: MetricOptions,
): Measurement[] {
  const reduced = seeds ? [] : REPEATS;
  const settingsOf = differingSettings(unique([...standIns.values()].map(({ model }) => model)), reduced);
  const cells = view.nodes
    .filter(({ name }) => targets.includes(name))
    .flatMap((node) => {
      const sources = sourcesOf(view, node, standIns);
      return cellsOf(node, sources, sources.length > 0 ? settingsOf(sources[0].model) : {}, reduced);
    })
    .sort((a, b) => a.startedAt - b.startedAt);

  // Each row becomes a point of a sweep, whose seeds and folds are then reduced as any are.
  const rows = [...groupBy(cells, ({ row }) => row).values()];
  const nodes = rows.flatMap((own, row) =>
    own.map(({ node }) => ({
      ...node,
      matrix: { ...filterEntries(node.matrix, (_, axis) => reduced.includes(axis)), row },
    })),
  );
  const rowOf = ({ matrix }: Measurement): number => matrix.row as number;
  return measurementsOf([{ ...view, nodes }], { only })
    .sort((a, b) => rowOf(a) - rowOf(b))
    .map((measurement) => {
      const places = rows[rowOf(measurement)].map(({ place }) => place);
      // The best epoch may differ from seed to seed.
      const chosen = places.flatMap((place) => place.epoch ?? []);
      const epochs = mixedEpochs(chosen);
      return { ...measurement, ...places[0], epoch: epochs ? undefined : chosen[0], epochs };
    });
}
