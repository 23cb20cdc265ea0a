// An override or an axis that changes nothing would give a result that is taken for another. Each is refused.
import { remember } from '../../common/collections.ts';
import { mapAll, problemAt } from '../../common/source.ts';
import type { PipelineNode } from '../../engine/node-type.ts';
import { settingsOf } from '../../expressions/axes.ts';
import { type Assignment, splitPath } from '../overrides.ts';
import { type Params, paramsUsed } from '../params.ts';
import { child, givenChild, type Tree, type TreeMap } from '../yaml/tree.ts';
import type { AxisValue, Declaration } from './declarations.ts';

export interface Loaded {
  document: TreeMap;
  params: Params;
  declarations: readonly Declaration[];
  nodes: readonly PipelineNode[];
  /** By node: the axes that its `optionsFrom` sets, each with its value in every candidate. */
  taken: ReadonlyMap<string, AxisValue[][]>;
  sets: readonly Assignment[];
  sweeps: readonly Assignment[];
}

/** For each param, and for `seed`: the copies whose results it can change. */
function readersOf({ params, declarations, nodes }: Loaded): Map<string, PipelineNode[]> {
  const seedParams = paramsUsed(params.get('seed'), params, new Set(['seed']));
  const read = new Map(
    declarations.map(({ name, type, params: own }) => [
      name,
      type.seeded ? new Set([...own, ...seedParams]) : own,
    ]),
  );
  const readers = new Map<string, PipelineNode[]>();
  for (const node of nodes)
    for (const name of read.get(node.name) ?? []) remember(readers, name, () => []).push(node);
  return readers;
}

function isSweptIn(copy: PipelineNode, name: string): boolean {
  const isTaken = name !== 'seed' && name in (copy.optionsFrom?.variants[0].winner ?? {});
  return isTaken || name in settingsOf(copy);
}

function unusedText(name: string): string {
  return name === 'seed'
    ? 'No node that this reaches uses a seed. A command gets it as ${seed}.'
    : `Nothing uses the param ${name}. Write \${${name}} where it belongs.`;
}

/** True if this value of an axis decides the option at `path`. */
function decides({ kind, axis, tree }: AxisValue, path: readonly string[]): boolean {
  const leadsThere = (name: string): boolean => splitPath(name).every((part, at) => part === path[at]);
  if (kind !== 'case' || tree.kind !== 'map') return kind !== 'param' && leadsThere(axis);
  return [...tree.entries].some(([name, { value }]) => {
    if (!leadsThere(name)) return false;
    // A case's maps are merged over the node's options, and all else replaces them.
    let given: Tree | undefined = value;
    for (const part of path.slice(splitPath(name).length))
      if (given?.kind === 'map') given = child(given, part);
    return given !== undefined && given.kind !== 'map';
  });
}

function checkOptionSet(
  { path: [, name, ...option], key }: Assignment,
  { declarations, taken }: Loaded,
): void {
  const { axes = [], draws = [] } = declarations.find((node) => node.name === name) ?? {};
  const isDecisive = (values: AxisValue[]): boolean => values.every((value) => decides(value, option));
  if (taken.get(name)?.some(isDecisive))
    throw problemAt(
      key,
      `${name} takes this from a winner, so this would be ignored. Also set ${name}.optionsFrom=null.`,
    );
  const [swept] = [...axes, ...draws].find(isDecisive) ?? [];
  if (!swept) return;
  const advice =
    swept.kind === 'case'
      ? `Set it in a case: ${name}.matrix.${swept.axis}.${swept.value}.${option.join('.')}.`
      : 'Give its values with --sweep.';
  throw problemAt(key, `${name} sweeps ${swept.axis}, so this would be ignored. ${advice}`);
}

export function checkNothingIgnored(loaded: Loaded): void {
  const { document, params, declarations, sets, sweeps } = loaded;
  const axes = declarations.flatMap((node) => [...node.axes, ...node.draws].map(([first]) => first));
  const search = givenChild(document, 'search');
  const isGrafted = declarations.some(({ points }) => points);
  if (search && !axes.some(({ isDrawn }) => isDrawn) && sweeps.length === 0 && !isGrafted)
    throw problemAt(
      search.span,
      'No axis is drawn at random. Add one to a `matrix`, such as `optimizer.lr: { logUniform: [1e-4, 0.1] }`, or remove `search`.',
    );
  if (axes.length + sets.length + sweeps.length === 0) return;
  const readers = readersOf(loaded);
  const claims = child(document, 'claims');
  const outsideNodes = paramsUsed(search, params, paramsUsed(claims, params));
  const inChecks = new Set<string>();
  for (const claim of claims?.kind === 'list' ? claims.items : [])
    paramsUsed(child(claim, 'check'), params, inChecks);

  const swept = [
    ...sweeps.flatMap(({ path, key }) => (path[0] === 'nodes' ? [] : [{ axis: path[path.length - 1], key }])),
    ...axes.filter(({ kind }) => kind === 'param' || kind === 'seed'),
  ];
  mapAll(swept, ({ axis, key }) => {
    const [reader] = readers.get(axis) ?? [];
    if (inChecks.has(axis))
      throw problemAt(key, `A claim's check uses \${${axis}}, so that cannot be swept. Use two params.`);
    if (readers.get(axis)?.some((copy) => axis in settingsOf(copy))) return;
    if (!reader || axis === 'seed') throw problemAt(key, unusedText(axis));
    throw problemAt(key, `This axis reaches no node that uses \${${axis}}. Put it on ${reader.name}.`);
  });

  mapAll([...sets, ...sweeps], ({ path: [section, name], key }) => {
    const isLeftOut = !declarations.some((node) => node.name === name && !node.points);
    if (section === 'nodes' && isLeftOut)
      throw problemAt(key, `${name} is not run, so this would be ignored.`);
  });

  mapAll(sets, (set) => {
    const [section, name = 'seed'] = set.path;
    if (section === 'nodes') return checkOptionSet(set, loaded);
    if (section === 'search') {
      if (axes.some(({ isDrawn }) => isDrawn)) return;
      throw problemAt(set.key, 'No axis is drawn at random, so this would be ignored.');
    }
    const copies = readers.get(name) ?? [];
    if (outsideNodes.has(name) || copies.some((copy) => !isSweptIn(copy, name))) return;
    throw problemAt(
      set.key,
      copies.length > 0
        ? `${copies[0].name} sweeps ${name}, so this would be ignored. Give its values with --sweep.`
        : unusedText(name),
    );
  });
}
