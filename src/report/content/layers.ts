// Which layers train in which epoch, as the epochs' keys have it.
import { filterEntries, unique } from '../../common/collections.ts';
import { suppress } from '../../common/errors.ts';
import { matches } from '../../common/patterns.ts';
import { readRecord } from '../../engine/store/records.ts';
import { agree } from '../../expressions/axes.ts';
import { decodeDefinition } from '../../models/definition.ts';
import { networkOf } from '../../models/network.ts';
import type { TrainerKey } from '../../nodes/train-command/protocol.ts';
import { bytesIfKept } from '../../runs/outputs.ts';
import { pointOf } from '../../runs/records/folders.ts';
import type { View, ViewNode, ViewStep } from '../../runs/view.ts';
import type { EpochKey } from '../../training/epoch-key.ts';
import { layerOf } from '../../training/freezing.ts';

/** With more rows than this, neighbours that train in the same epochs share one. */
const MOST_ROWS = 12;

export interface Layers {
  /** What sets the copies with this schedule apart. Empty if all copies have it. */
  label: string;
  /** `trains` has an entry for each epoch, from the first. */
  rows: { name: string; trains: boolean[] }[];
}

/** What holds from `epoch` on: the layers that train, or for a user's own trainer, its rules. */
interface Change {
  epoch: number;
  layers?: string[];
  rules?: TrainerKey['freeze'];
}

interface Schedule {
  copy: ViewNode;
  steps: ViewStep[];
  changes: Change[];
}

/** It reads only the records of the epochs in which something changed, as a sweep may have thousands. */
function scheduleOf({ store }: View, copy: ViewNode): Schedule | undefined {
  const steps = copy.steps.filter(({ made }) => made);
  const changes: Change[] = [];
  for (const [at, { epoch = 1, key = '', metrics, unfrozen }] of steps.entries()) {
    const isSame = at > 0 && !unfrozen && metrics.trainable === steps[at - 1].metrics.trainable;
    if (isSame && copy.type === 'trainEpoch') continue;
    const options = readRecord(store, key)?.ingredients.options as Partial<EpochKey & TrainerKey> | undefined;
    if (!options) return undefined;
    const layers = options.trainable ? unique(Object.keys(options.trainable).map(layerOf)) : undefined;
    const change = { epoch, layers, rules: options.freeze };
    if (JSON.stringify(change) !== JSON.stringify({ ...changes.at(-1), epoch })) changes.push(change);
  }
  return changes.length > 0 ? { copy, steps, changes } : undefined;
}

/** Whether `own` is the same as `other` for as long as it lasted. */
function follows(own: Schedule, other: Schedule): boolean {
  const start = other.changes.filter(({ epoch }) => epoch <= own.steps.length);
  return own.steps.length <= other.steps.length && JSON.stringify(own.changes) === JSON.stringify(start);
}

/** From the input to the output. None if the model needs a plugin that is not loaded. */
function layersIn({ store }: View, { outputs }: ViewStep): string[] {
  const bytes = outputs.definition && bytesIfKept(store, outputs.definition.digest);
  const weights = (bytes && suppress(() => networkOf(decodeDefinition(bytes)).weights)) ?? [];
  return weights.filter(({ role }) => role === 'parameter').map(({ name }) => layerOf(name));
}

function trains({ layers, rules = [] }: Change, name: string): boolean {
  if (layers) return layers.includes(name);
  return !rules.findLast(({ pattern }) => matches(pattern, name))?.frozen;
}

function merged(rows: Layers['rows']): Layers['rows'] {
  if (rows.length <= MOST_ROWS) return rows;
  const groups: Layers['rows'][] = [];
  for (const row of rows) {
    const group = groups.at(-1);
    if (group && String(group[0].trains) === String(row.trains)) group.push(row);
    else groups.push([row]);
  }
  return groups.map(([first, ...rest]) => ({
    name: rest.length > 0 ? `${first.name} and ${rest.length} more` : first.name,
    trains: first.trains,
  }));
}

function rowsOf(view: View, { steps, changes }: Schedule): Layers['rows'] {
  const named = changes.flatMap(({ layers, rules = [] }) => layers ?? rules.map(({ pattern }) => pattern));
  const inForce = steps.map(({ epoch = 1 }) => changes.findLast((each) => each.epoch <= epoch) ?? changes[0]);
  const names = unique([...layersIn(view, steps[0]), ...named]);
  return merged(names.map((name) => ({ name, trains: inForce.map((change) => trains(change, name)) })));
}

/** The values that all of `own` have, and not all of `copies`. */
function labelOf(own: readonly ViewNode[], copies: readonly ViewNode[]): string {
  const isCommon = (nodes: readonly ViewNode[], axis: string): boolean =>
    nodes.every(({ matrix }) => agree({ [axis]: own[0].matrix[axis] }, matrix));
  return pointOf(filterEntries(own[0].matrix, (_, axis) => isCommon(own, axis) && !isCommon(copies, axis)));
}

/** One for each schedule that the copies follow. None if nothing is ever frozen. */
export function layersOf(view: View, copies: readonly ViewNode[]): Layers[] {
  const freezes = ({ type, steps, options }: ViewNode): boolean =>
    type === 'trainCommand' ? !!options.freeze : steps.some(({ metrics }) => metrics.trainable < 1);
  const schedules = copies.filter(freezes).flatMap((copy) => scheduleOf(view, copy) ?? []);
  const longest: Schedule[] = [];
  for (const each of schedules.toSorted((a, b) => b.steps.length - a.steps.length))
    if (!longest.some((other) => follows(each, other))) longest.push(each);

  const trained = copies.filter(({ steps }) => steps[0]?.made);
  return schedules
    .filter((schedule) => longest.includes(schedule))
    .map((schedule) => {
      // A copy that stopped before two schedules part says nothing about either.
      const isOnlyOwn = (each: Schedule): boolean =>
        longest.every((other) => follows(each, other) === (other === schedule));
      const own = [schedule, ...schedules.filter(isOnlyOwn)].map(({ copy }) => copy);
      return { label: labelOf(own, trained), rows: rowsOf(view, schedule) };
    })
    .filter(({ rows }) => rows.some((row) => row.trains.includes(false)));
}
