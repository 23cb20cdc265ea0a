// One declaration at one point of its sweeps: its options, checked, with paths resolved but not yet references.

import type * as z from 'zod';
import type { OptionPath } from '../../common/errors.ts';
import { mapLinks } from '../../common/links.ts';
import { defaultComponent } from '../../common/schema.ts';
import { problemAt, type Span } from '../../common/source.ts';
import type { PipelineNode } from '../../engine/node-type.ts';
import { type Resources, resourcesSchema } from '../../engine/resources.ts';
import type { Matrix } from '../../expressions/axes.ts';
import { misplacedCredential, misplacedText } from '../credentials.ts';
import { changeAt, splitPath } from '../overrides.ts';
import { fillParams, type Params } from '../params.ts';
import { type Folders, resolvePath } from '../paths.ts';
import {
  child,
  deepMerge,
  type Entry,
  givenChild,
  nearest,
  spanOf,
  type Tree,
  type TreeMap,
  withEntry,
  without,
} from '../yaml/tree.ts';
import { type AxisValue, checkTree, type Declaration, readSeed } from './declarations.ts';

/** A value for each of some axes. */
export type Point = ReadonlyMap<string, AxisValue>;

/** Where in its sweeps a declaration is. */
export interface Place {
  /** Its own axes. */
  own: Point;
  /** Those, and the axes that reach it from upstream. */
  point: Point;
  /** With `optionsFrom`: a candidate's axes, and those among them that set this node's options. */
  winner?: { point: Point; applied: readonly AxisValue[] };
  /** Until it is known which axes reach the node: all of the pipeline's, at their first values. */
  guessed?: Point;
}

/** The axes that make a copy's id, or else those that were drawn. */
export function matrixOf(point: Point, drawn = false): Matrix {
  const axes = [...point.keys()].filter((axis) => !!point.get(axis)?.isDrawn === drawn).sort();
  return Object.fromEntries(axes.map((axis) => [axis, point.get(axis)?.value]));
}

export interface Instance extends Pick<PipelineNode, 'options' | 'seed' | 'resources' | 'locate'> {
  /** An option's text before its params were filled in. */
  rawText(path: OptionPath): string | undefined;
  /** It uses an axis that may turn out not to reach it. */
  isGuess: boolean;
}

function applyAxis(options: Tree, { kind, axis, key, tree }: AxisValue): Tree {
  if (kind === 'option') return changeAt(options, splitPath(axis), key, () => tree);
  if (kind !== 'case' || tree.kind !== 'map') return options;
  return [...tree.entries].reduce(
    (changed, [path, entry]) =>
      changeAt(changed, splitPath(path), entry.key, (old) => deepMerge(old, entry.value)),
    options,
  );
}

/** `optimizer: {lr: 0.1}`, like `--set train.optimizer.lr=0.1`, changes an option of the default component. */
function withDefaultTypes(options: TreeMap, shape: z.ZodRawShape): TreeMap {
  let result = options;
  for (const [name, { key, value }] of options.entries) {
    const type = value.kind === 'map' && !value.entries.has('type') && defaultComponent(shape[name]);
    if (!type) continue;
    const component = deepMerge({ kind: 'scalar', span: key, value: type }, value);
    result = withEntry(result, name, { key, value: component });
  }
  return result;
}

function readResources(options: TreeMap, params: Params): Resources | undefined {
  const { key } = options.entries.get('resources') ?? {};
  const given = givenChild(options, 'resources');
  return key && given && checkTree(resourcesSchema, { key, value: fillParams(given, params) });
}

/** As in a selector, `lr` may stand for `optimizer.lr`. */
function axisIn(point: Point | undefined, name: string): AxisValue | undefined {
  const longer = [...(point?.values() ?? [])].filter(({ axis }) => axis.endsWith(`.${name}`));
  return point?.get(name) ?? (longer.length === 1 ? longer[0] : undefined);
}

/** The axis has as many values as the option said before any sweep changed it. */
function checkCount(
  { type: { numbered }, count }: Declaration,
  options: unknown,
  locate: Instance['locate'],
): void {
  const given = options as Record<string, number | undefined>;
  if (!numbered || given[numbered.count] === undefined) return;
  if (given[numbered.axis] !== undefined && (count ?? given[numbered.count]) === given[numbered.count])
    return;
  throw problemAt(
    locate([numbered.count]),
    `\`${numbered.count}\` makes an axis, and so cannot be swept itself.`,
  );
}

export function instantiate(node: Declaration, place: Place, base: Params, folders: Folders): Instance {
  const { own, winner, guessed } = place;
  const point = winner ? new Map([...winner.point, ...place.point]) : place.point;
  let isGuess = false;
  const swept: Params = {
    ...base,
    get(name) {
      const value = point.get(name);
      return value?.kind === 'param' || value?.kind === 'seed' ? value.tree : base.get(name);
    },
    axis(name) {
      const known = axisIn(point, name);
      const guess = known
        ? undefined
        : [...(guessed?.values() ?? [])].find(({ axis }) => `.${axis}`.endsWith(`.${name}`));
      isGuess ||= !!guess;
      const found = known ?? guess;
      return found?.kind === 'case'
        ? { kind: 'scalar', span: found.key, value: String(found.value) }
        : found?.tree;
    },
    names: () => [...base.names(), ...point.keys()],
  };
  const written = [...(winner?.applied ?? []), ...own.values()].reduce(applyAxis, node.options) as TreeMap;
  const ownSeed = own.get('seed')?.tree ?? child(written, 'seed') ?? node.seed;
  const seed = fillParams(ownSeed ?? (swept.get('seed') as Tree), swept);
  const params: Params = { ...swept, get: (name) => (name === 'seed' ? seed : swept.get(name)) };

  const filled = fillParams(without(written, 'seed', 'resources'), params, node.type.templates) as TreeMap;
  const root: Entry = { key: node.key, value: withDefaultTypes(filled, node.type.options.shape) };
  const locate = (path: OptionPath): Span => {
    const within = path[0] === 'resources' ? { ...root, value: written } : root;
    return path.length > 0 ? spanOf(nearest(within, path)) : node.key;
  };
  const checked = checkTree(node.type.options, root);
  checkCount(node, checked, locate);
  const misplaced = misplacedCredential(checked, typeof node.type.version === 'string');
  if (misplaced) throw problemAt(locate(misplaced.path), misplacedText(misplaced.name));
  const options = mapLinks(checked, (link, path) => {
    if (link.$link === 'node') return node.relink?.(link) ?? link;
    return link.$link === 'path' ? resolvePath(link, locate(path), folders) : link;
  });
  return {
    options,
    seed: readSeed(seed),
    resources: readResources(written, params),
    isGuess,
    locate,
    rawText(path) {
      const { value } = nearest(root, path);
      return value.kind === 'scalar' ? value.raw : undefined;
    },
  };
}
