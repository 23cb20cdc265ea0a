// results.json: a run's nodes, steps and claims as plain data. It outlives the store's records.

import { chunks, unique } from '../../common/collections.ts';
import { withoutPlaceholders } from '../../common/credentials.ts';
import { upstreamOf } from '../../common/graph.ts';
import type { Offer } from '../../common/links.ts';
import type { Verdict } from '../../engine/claims.ts';
import { offerOf, type Pipeline, type Step } from '../../engine/node-type.ts';
import { asWritten } from '../../engine/store/history.ts';
import { type Output, type Provenance, readRecord, type StepRecord } from '../../engine/store/records.ts';
import type { Store } from '../../engine/store/store.ts';
import type { Matrix } from '../../expressions/axes.ts';
import type { TrainerKey } from '../../nodes/train-command/protocol.ts';
import type { EpochKey } from '../../training/epoch-key.ts';

/** Unless `logEvery` says otherwise, an epoch's curve has at most this many points. */
const POINTS_AN_EPOCH = 100;

export interface NodeResult {
  id: string;
  name: string;
  type: string;
  version: number | string;
  offers: Offer;
  matrix: Matrix;
  drawn?: Matrix;
  /** With defaults filled in, and each component's version. */
  options: Record<string, unknown>;
  upstream: string[];
  series?: string;
}

export interface StepResult {
  id: string;
  /** The id of its node. */
  node: string;
  epoch?: number;
  key?: string;
  metrics: Record<string, number>;
  outputs: Record<string, Output>;
  /** The digests of the files that it read, by their paths as written. */
  files: Record<string, string>;
  /** Those of them that its command names without listing them. */
  inferred?: string[];
  /** When and where its result was computed. A step with no result lacks it. */
  made?: Provenance;
  /** The layers that train in this epoch, and did not in the one before. */
  unfrozen?: string[];
  /** The rate at the end of each stretch of `every` updates. */
  rates?: { every: number; values: number[] };
}

export interface Results {
  nodes: NodeResult[];
  steps: StepResult[];
  claims: Verdict[];
}

export function nodeResults({ nodes, graph }: Pipeline): NodeResult[] {
  return nodes.map((node) => {
    const { id, name, matrix, drawn, series } = node;
    const { type, version, seeded } = node.type;
    const offers = offerOf(node);
    const { seed, ...given } = withoutPlaceholders(asWritten(node));
    const options = seeded ? { ...given, seed } : given;
    return {
      id,
      name,
      type,
      version,
      offers,
      matrix,
      drawn,
      options,
      upstream: upstreamOf(graph, id),
      series,
    };
  });
}

/** Of a user's own trainer, only the patterns that its rules unfreeze are known. */
function trainableIn(record?: StepRecord): string[] | undefined {
  const { trainable, freeze } = (record?.ingredients.options ?? {}) as Partial<EpochKey & TrainerKey>;
  if (trainable) return Object.keys(trainable);
  return freeze?.flatMap(({ pattern, frozen }) => (frozen ? [] : pattern));
}

function unfrozenIn(store: Store, record?: StepRecord): string[] | undefined {
  const before = record?.continues && trainableIn(readRecord(store, record.continues));
  if (!before) return undefined;
  const added = (trainableIn(record) ?? []).filter((name) => !before.includes(name));
  return added.length > 0 ? unique(added.map((name) => name.replace(/\.(weight|bias)$/, ''))) : undefined;
}

function ratesIn({ node, action }: Step): StepResult['rates'] {
  if (node.series !== node.id || !action) return undefined;
  const { rates, logEvery } = (action.details ?? {}) as { rates?: number[]; logEvery?: number };
  if (!rates) return undefined;
  const every = logEvery ?? Math.ceil(rates.length / POINTS_AN_EPOCH);
  return { every, values: chunks(rates, every).map((stretch) => stretch[stretch.length - 1]) };
}

export function stepResult(store: Store, step: Step): StepResult {
  const { id, node, epoch, key, record, action } = step;
  const files = Object.entries(record?.ingredients.files ?? {});
  return {
    id,
    node: node.id,
    epoch,
    key,
    metrics: record?.metrics ?? {},
    outputs: record?.outputs ?? {},
    files: Object.fromEntries(files.map(([name, digest]) => [action?.files?.[name]?.text ?? name, digest])),
    inferred: record && step.inferred?.length ? step.inferred : undefined,
    made: record?.provenance,
    unfrozen: unfrozenIn(store, record),
    rates: record && ratesIn(step),
  };
}
