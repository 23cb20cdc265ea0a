// A loaded pipeline as one text, for a run's record, and back. No credential is in it, and no comment that might hold one.
import { relative, resolve } from 'node:path';
import { concealedIn, hasCredentials, withoutPlaceholders } from '../common/credentials.ts';
import type { Source, Span } from '../common/source.ts';
import type { PipelineSource } from '../engine/node-type.ts';
import type { Assignment } from './overrides.ts';
import { MUST_BE_GIVEN } from './params.ts';
import { spellingOf } from './spelling.ts';
import { shownPath } from './yaml/files.ts';
import { parseYaml } from './yaml/parse.ts';
import {
  childrenOf,
  expectMap,
  mapChildren,
  type Scalar,
  type Tree,
  type TreeMap,
  without,
} from './yaml/tree.ts';

// Not by the library's writer, which would take much of a run that has nothing to do, and would turn 1.10 into 1.1.
function textOf(text: string): string {
  return /^(?!(null|true|false)$)[a-z_][\w./-]*$/i.test(text) ? text : JSON.stringify(text);
}

function scalarText(scalar: Scalar): string {
  const { value } = scalar;
  if (typeof value !== 'string') {
    const typed = spellingOf(scalar);
    return /^[\w.+-]+$/.test(typed) ? typed : String(value);
  }
  if (!hasCredentials() || concealedIn(value) === undefined) return textOf(value);
  return `${MUST_BE_GIVEN} # It was ${JSON.stringify(withoutPlaceholders(value))}`;
}

function namedChildren(tree: Tree): [name: string, value: Tree][] {
  if (tree.kind === 'map') return [...tree.entries].map(([name, { value }]) => [name, value]);
  return tree.kind === 'list' ? tree.items.map((item, at) => [`${at}`, item]) : [];
}

/** What follows a key's colon, or an item's dash. */
function yamlOf(tree: Tree, indent: string): string {
  if (tree.kind === 'scalar') return ` ${scalarText(tree)}`;
  const lines = namedChildren(tree).map(([name, value]) => {
    const lead = tree.kind === 'list' ? '-' : `${textOf(name)}:`;
    return `\n${indent}${lead}${yamlOf(value, `${indent}  `)}`;
  });
  return lines.join('') || (tree.kind === 'list' ? ' []' : ' {}');
}

function holdsCredential(tree: Tree): boolean {
  if (tree.kind !== 'scalar') return childrenOf(tree).some(holdsCredential);
  return typeof tree.value === 'string' && concealedIn(tree.value) !== undefined;
}

function typedPlaces(tree: Tree): string[][] {
  if (tree.kind === 'scalar') return tree.isTyped ? [[]] : [];
  return namedChildren(tree).flatMap(([name, value]) => typedPlaces(value).map((place) => [name, ...place]));
}

function sweepText({ key, value }: Assignment): string {
  const { text } = key.source;
  return holdsCredential(value) ? `${text.slice(0, key.end)}=${MUST_BE_GIVEN}` : text;
}

interface Loaded {
  /** Its credentials have been concealed, and so have those of `sweeps`. */
  document: TreeMap;
  sweeps: readonly Assignment[];
  targets: readonly string[];
  plugins: readonly string[];
  folder: string;
}

export function sourceOf({ document, sweeps, targets, plugins, folder }: Loaded): PipelineSource {
  const kept = without(document, ...[...document.entries.keys()].filter((name) => name.startsWith('x-')));
  const folders: PipelineSource['folders'] = [];
  function noteFolders(tree: Tree, place: string[], around: string): void {
    const own = tree.span.source.folder;
    if (own !== around) folders.push([place, relative(folder, own)]);
    for (const [name, value] of namedChildren(tree))
      if (value.kind !== 'scalar' || value.span.source.folder !== own)
        noteFolders(value, [...place, name], own);
  }
  noteFolders(kept, [], folder);
  const typed = typedPlaces(kept);
  return {
    yaml: `# What \`pipe rerun\` runs: the pipeline, with the files that it extends and each --set written in.${yamlOf(kept, '')}\n`,
    folders,
    typed: typed.length > 0 ? typed : undefined,
    sweep: sweeps.map(sweepText),
    targets,
    plugins: plugins.map((path) => relative(folder, path)),
  };
}

/** `path` is where the text is kept, and `folder` is the pipeline's. */
export function documentOf(
  { yaml, folders, typed = [] }: PipelineSource,
  path: string,
  folder: string,
): TreeMap {
  const typedAt = new Set(typed.map((place) => JSON.stringify(place)));
  const others = new Map(folders.map(([place, other]) => [JSON.stringify(place), resolve(folder, other)]));
  function placed(tree: Tree, place: string[], around: Source): Tree {
    const other = others.get(JSON.stringify(place));
    const span: Span = { ...tree.span, source: other === undefined ? around : { ...around, folder: other } };
    if (tree.kind === 'scalar') return { ...tree, span, isTyped: typedAt.has(JSON.stringify(place)) };
    return mapChildren({ ...tree, span }, (value, name) => placed(value, [...place, name], span.source));
  }
  const source = { name: shownPath(path), text: yaml, folder };
  return expectMap(placed(parseYaml(source) as Tree, [], source), 'A pipeline');
}
