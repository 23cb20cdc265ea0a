// A pipeline's file and the command line's overrides → a checked graph of nodes.

import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { sum } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { itemsOf } from '../common/graph.ts';
import { LIMITS, limitText } from '../common/limits.ts';
import { parseReference } from '../common/links.ts';
import { withPathsKnown } from '../common/paths.ts';
import { NAME, NAME_RULE } from '../common/schema.ts';
import { mapAll, pointingAt, problemAt, type Source, type Span } from '../common/source.ts';
import type {
  Claim,
  Copies,
  NodeTypes,
  Pipeline,
  PipelineGraph,
  PipelineNode,
  Plugins,
} from '../engine/node-type.ts';
import { neededBy } from '../engine/node-type.ts';
import { defaultStoreFolder } from '../engine/store/store.ts';
import { copiesByName, selectedCopies } from '../expressions/axes.ts';
import { evaluate } from '../expressions/evaluate.ts';
import { parseExpression } from '../expressions/parse.ts';
import { concealCredentials, shownOverrides } from './credentials.ts';
import { linkNodes } from './edges.ts';
import { type Assignment, assign, parseAssignment } from './overrides.ts';
import { fillParams, fixedParams, type Params } from './params.ts';
import { checkFiles, linkPaths } from './path-edges.ts';
import { sourceOf } from './source.ts';
import { copyOut, firstValues, pointsOf } from './sweeps/copies.ts';
import { checkTree, type Declaration, readDeclarations, readSeed } from './sweeps/declarations.ts';
import { type Search, searchSchema } from './sweeps/draws.ts';
import { checkNothingIgnored } from './sweeps/ignored.ts';
import { instantiate, type Point } from './sweeps/instance.ts';
import { type Parse, type PipelineFile, type PluginFile, readPipelineFile } from './yaml/files.ts';
import { parseYaml } from './yaml/parse.ts';
import type { ParseCache } from './yaml/parse-cache.ts';
import { child, deepMerge, expectMap, givenChild, type Tree, type TreeMap } from './yaml/tree.ts';

export interface LoadOptions {
  /** Each `PATH=VALUE`. */
  set?: readonly string[];
  /** Each `PATH=A,B`. */
  sweep?: readonly string[];
  /** Keeps only these nodes and what they need. */
  targets?: readonly string[];
  /** The store's folder, which holds the downloads. Default: `artifacts/` in the project. */
  store?: string;
  parses?: ParseCache;
  /** The pipeline itself, where it is in no file. */
  text?: string;
  /** Merged over the pipeline, as by a command that adds a node. */
  overlay?: Source;
  /** Without it, only the given node types are known. */
  loadPlugins?(files: readonly PluginFile[], builtIn: NodeTypes): Plugins;
  /** For commands that run nothing, and so can do without the input files. */
  allowMissingFiles?: boolean;
  /** Changes the nodes before they are copied out. */
  rewrite?(declarations: Declaration[], optionsOf: OptionsOf): Rewritten;
}

/** Gives a node's options at each point of its own axes. It may also use the axes `added`. */
export type OptionsOf = (node: Declaration, added: Point) => unknown[];

export interface Rewritten {
  declarations: Declaration[];
  targets: readonly string[];
  keepsClaim(check: string): boolean;
}

export const claimSchema = z.strictObject({
  says: z.string().optional().describe('The claim in words.'),
  check: z.string().describe('A comparison of metrics, such as `best.accuracy > 0.9`.'),
});

function readParams(document: TreeMap, sweeps: readonly Assignment[]): Params {
  const section = child(document, 'params');
  const values = new Map<string, Tree>();
  for (const [name, { key, value }] of section ? expectMap(section, '`params`').entries : []) {
    if (!NAME.test(name)) throw problemAt(key, `"${name}" cannot be a param's name. ${NAME_RULE}`);
    if (name === 'seed')
      throw problemAt(key, 'Put `seed` at the top level, beside `params`. It is then also ${seed}.');
    if (name === 'nodes')
      throw problemAt(key, '${nodes.…} stands for upstream outputs. Give this param another name.');
    values.set(name, value);
  }
  // A swept param needs no value of its own.
  for (const { path, value } of sweeps) {
    if (path[0] === 'params' && path.length === 2) values.set(path[1], child(value, 0) as Tree);
  }
  values.set('seed', child(document, 'seed') ?? { kind: 'scalar', span: document.span, value: 1 });
  return {
    get: (name) => values.get(name),
    names: () => [...values.keys()],
    budget: { values: LIMITS.values },
  };
}

function readSearch(document: TreeMap, params: Params): Search | undefined {
  const given = givenChild(document, 'search');
  return given && checkTree(searchSchema, { key: given.span, value: fillParams(given, params) });
}

function readClaims(document: TreeMap, params: Params, copies: Copies, rewritten?: Rewritten): Claim[] {
  const section = givenChild(document, 'claims');
  if (!section) return [];
  if (section.kind !== 'list')
    throw problemAt(section.span, '`claims` must be a list, each item with `says` and `check`.');
  const claims = mapAll(section.items, (item): Claim[] => {
    const { says, check } = checkTree(claimSchema, { key: item.span, value: fillParams(item, params) });
    if (rewritten && !rewritten.keepsClaim(check)) return [];
    const { span } = child(item, 'check') ?? item;
    const locate = (): Span => span;
    const expression = pointingAt(locate, () => parseExpression(check, 'truth'));
    // Throws for a node, an axis or a value that does not exist.
    pointingAt(locate, () => evaluate(expression, { copies, metric: () => undefined }));
    return [{ says: says ?? check, expression, span }];
  });
  return claims.flat();
}

/** The copies that a name on the command line means: `train`, or `train[lr=0.1]`. */
export function nodesNamed(text: string, copies: Copies): PipelineNode[] {
  const reference = parseReference(text);
  if (!reference || reference.member !== undefined || reference.epoch !== undefined) {
    throw new UserError(`"${text}" must name a whole node, such as train or train[lr=0.1].`);
  }
  return selectedCopies(reference, copies(reference.name)).matches;
}

function checkStepCount(graph: PipelineGraph): void {
  const nodes = itemsOf(graph);
  const stepsOf = ({ series }: PipelineNode): number =>
    series === undefined ? 1 : (graph.node(series).type.epochs?.(graph.node(series).options) ?? 1);
  if (sum(nodes.map(stepsOf)) <= LIMITS.steps) return;
  const longest = nodes.reduce((best, node) => (stepsOf(node) > stepsOf(best) ? node : best));
  const message = `The pipeline has more than ${limitText('steps')} steps, which is the limit. Use fewer, longer epochs.`;
  throw problemAt(longest.locate(['epochs']), message);
}

function storeOf(file: string, { store }: LoadOptions): string {
  return resolve(store ?? defaultStoreFolder(dirname(file)));
}

/** The first half of loading, for a caller that wants to know of plugins before it pays for them. */
export function readPipeline(path: string, options: LoadOptions): PipelineFile {
  const file = resolve(path);
  const parse: Parse = (source, each) =>
    options.parses ? options.parses.parse(source, each, storeOf(file, options)) : parseYaml(source);
  return readPipelineFile(file, parse, options.text);
}

export function loadPipeline(
  path: string,
  types: NodeTypes,
  options: LoadOptions = {},
  { document: own, files, plugins: pluginFiles } = readPipeline(path, options),
): Pipeline {
  const loadedAt = Date.now();
  const file = resolve(path);
  const [folder, store] = [dirname(file), storeOf(file, options)];
  const written = options.overlay ? (deepMerge(own, parseYaml(options.overlay) as Tree) as TreeMap) : own;
  const plugins = options.loadPlugins?.(pluginFiles, types);
  const sets = (options.set ?? []).map((text) => parseAssignment(written, '--set', text, folder));
  const changed = sets.reduce(assign, written);
  const { document, sweeps } = concealCredentials({
    document: changed,
    sweeps: (options.sweep ?? []).map((text) => parseAssignment(changed, '--sweep', text, folder)),
  });

  const params = readParams(document, sweeps);
  const seed = readSeed(fillParams(params.get('seed') as Tree, params));
  const folders = { pipeline: folder, store };
  const declared = readDeclarations(
    document,
    plugins?.use() ?? types,
    params,
    sweeps,
    readSearch(document, params),
  );
  const optionsOf: OptionsOf = (node, added) => {
    const guessed = new Map([...added, ...firstValues(declared)]);
    return pointsOf(node).map(
      (own) => instantiate(node, { own, point: own, guessed }, params, folders).options,
    );
  };
  const rewritten = options.rewrite?.(declared, optionsOf);
  const { declarations = declared, targets: named = options.targets ?? [] } = rewritten ?? {};

  const { graph, taken } = copyOut(declarations, params, folders);
  const all = itemsOf(graph);
  checkNothingIgnored({ document, params, declarations, nodes: all, taken, sets, sweeps });
  const copies = copiesByName(all);
  linkNodes(graph, copies);
  const pluginPaths = pluginFiles.map((plugin) => plugin.path);
  const project = { folder, graph, sources: [...files, ...pluginPaths] };
  const ordered = withPathsKnown(() => linkPaths(project, store));
  checkStepCount(graph);
  const claims = readClaims(document, params, copies, rewritten);

  const targets = named.flatMap((text) => nodesNamed(text, copies)).map(({ id }) => id);
  const needed = neededBy(graph, targets);
  const nodes = targets.length > 0 ? ordered.filter(({ id }) => needed.has(id)) : ordered;
  if (!options.allowMissingFiles) checkFiles(nodes);
  return {
    file,
    loadedAt,
    ...project,
    nodes,
    isWhole: !rewritten && nodes.length === all.length,
    seed,
    overrides: shownOverrides(options),
    params: fixedParams(params, all),
    source: rewritten
      ? undefined
      : () => sourceOf({ document, sweeps, targets: named, plugins: pluginPaths, folder }),
    claims,
    copies,
    plugins,
  };
}
