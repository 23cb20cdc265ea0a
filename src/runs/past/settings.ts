// What a past model was made with, by the names that `--set` and `--sweep` use, and conditions on that.
import { parse } from 'yaml';
import { unique } from '../../common/collections.ts';
import { suppress, UserError } from '../../common/errors.ts';
import { isPlainObject } from '../../common/identity.ts';
import { withoutVersions } from '../../common/registry.ts';
import { agree, labelOf, type Matrix } from '../../expressions/axes.ts';
import { splitPath } from '../../pipeline/overrides.ts';
import type { RecordedRun } from '../records/catalogue.ts';
import type { View } from '../view.ts';

export type RunView = View & { run: RecordedRun };

/** A place in a run: its sweeps' values there. */
export interface Place {
  view: RunView;
  matrix: Matrix;
}

const plainName = (name: string): string => name.trim().replace(/^(params|nodes)\./, '');

/** The texts of a run's `--set` flags, by name. */
function overridesOf({ overrides }: RecordedRun): Map<string, string> {
  const sets = overrides.flatMap((text) => [/^--set ([^=]+)=(.*)$/s.exec(text) ?? []]);
  return new Map(sets.flatMap(([, name, value]) => (name ? [[plainName(name), value]] : [])));
}

const valueOfText = (text: string): unknown => suppress(() => parse(text)) ?? text;

/** An item of a list is named by its position, or by its `name`. */
function valueAt(root: unknown, path: readonly string[]): unknown {
  return path.reduce((value, part) => {
    if (Array.isArray(value)) return value.find((item, at) => `${at}` === part || item?.name === part);
    return isPlainObject(value) && Object.hasOwn(value, part) ? value[part] : undefined;
  }, root);
}

function optionAt({ view, matrix }: Place, [name, ...path]: readonly string[]): unknown {
  const copies = view.nodes.filter((node) => node.name === name && agree(node.matrix, matrix));
  const values = copies.map(({ options }) => withoutVersions(valueAt(options, path)));
  return path.length > 0 && unique(values.map(labelOf)).length === 1 ? values[0] : undefined;
}

/** `name` is an axis, the seed, a param or `NODE.option`. Nothing if the run does not tell. */
export function settingAt(place: Place, name: string): unknown {
  const { matrix, view } = place;
  const path = splitPath(plainName(name));
  if (Object.hasOwn(matrix, name)) return matrix[name];
  if (name === 'seed') return view.run.seed;
  const given = overridesOf(view.run).get(plainName(name));
  // Unless a param has that name, `lr` may stand for the axis `optimizer.lr`.
  const axes = Object.keys(matrix).filter((axis) => axis.endsWith(`.${name}`));
  const asAxis = axes.length === 1 ? matrix[axes[0]] : undefined;
  return (
    valueAt(view.run.params, path) ??
    asAxis ??
    optionAt(place, path) ??
    (given === undefined ? undefined : valueOfText(given))
  );
}

/** The names that a user is likely to tell runs apart by. */
export function settingNames({ view: { run }, matrix }: Place): string[] {
  const overridden = [...overridesOf(run).keys()];
  const params = Object.keys(run.params ?? {});
  const options = overridden.filter((name) => !params.includes(splitPath(name)[0]));
  return unique([...params, ...options, ...Object.keys(matrix), 'seed']);
}

export interface Condition {
  name: string;
  holds(value: unknown): boolean;
}

const ORDERS: Record<string, (value: number, bound: number) => boolean> = {
  '<': (value, bound) => value < bound,
  '<=': (value, bound) => value <= bound,
  '>': (value, bound) => value > bound,
  '>=': (value, bound) => value >= bound,
};

/** A component is also known by its bare type, and a list of one by its item. */
function isValue(value: unknown, wanted: unknown): boolean {
  const isOneItem = Array.isArray(value) && value.length === 1;
  if (labelOf(value) === labelOf(wanted)) return true;
  return isOneItem ? isValue(value[0], wanted) : isPlainObject(value) && value.type === wanted;
}

/** `lr=0.1,0.01`, `train.optimizer!=sgd` or `train.epochs>=10`. */
export function parseCondition(text: string): Condition {
  const [, name, operator, given] = /^\s*([^=!<>\s]+)\s*(==?|!=|[<>]=?)\s*(\S.*)$/s.exec(text) ?? [];
  if (!name)
    throw new UserError(`--where takes NAME=VALUE, or a comparison such as 'lr<0.1', and not "${text}".`);
  if (operator in ORDERS) {
    const bound = Number(given);
    if (Number.isNaN(bound)) throw new UserError(`In --where ${text}, ${operator} needs a number after it.`);
    return { name, holds: (value) => typeof value === 'number' && ORDERS[operator](value, bound) };
  }
  const list = valueOfText(`[${given}]`);
  const wanted = Array.isArray(list) ? [...list, given] : [given];
  return { name, holds: (value) => wanted.some((each) => isValue(value, each)) !== (operator === '!=') };
}

export function meets(place: Place, conditions: readonly Condition[]): boolean {
  return conditions.every(({ name, holds }) => {
    const value = settingAt(place, name);
    return value !== undefined && holds(value);
  });
}
