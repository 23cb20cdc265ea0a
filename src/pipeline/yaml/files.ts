// Reads a pipeline's file, merged over the files that it extends.
import { readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { problemAt, type Source, type Span } from '../../common/source.ts';
import { decodeText } from '../../common/text.ts';
import { statIfPresent } from '../../common/walk.ts';
import { missingFileAdvice } from '../paths.ts';
import { deepMerge, expectMap, givenChild, type Tree, type TreeMap, without } from './tree.ts';

const SECTIONS = ['extends', 'plugins', 'params', 'seed', 'search', 'nodes', 'claims'];

export function shownPath(path: string): string {
  const fromHere = relative(process.cwd(), path);
  return fromHere.startsWith('..') ? path : fromHere || '.';
}

export type Parse = (source: Source, path: string) => Tree | undefined;

function readSource(path: string): Source {
  const name = shownPath(path);
  if ((statIfPresent(path)?.size ?? 0) > LIMITS.fileBytes) {
    throw new UserError(
      `${name} is larger than ${limitText('fileBytes')} bytes, which is the limit for a pipeline.`,
    );
  }
  return { name, text: decodeText(readFileSync(path)), folder: dirname(path) };
}

function documentOf(source: Source, path: string, parse: Parse): TreeMap {
  const tree = parse(source, path);
  const start = { source, start: 0, end: 0 };
  if (!tree) throw problemAt(start, 'This file is empty. `pipe init` writes a pipeline to start from.');
  const document = expectMap(tree, 'A pipeline');
  for (const [section, { key }] of document.entries) {
    // Sections named x-… hold anchors, as in Compose files.
    if (SECTIONS.includes(section) || section.startsWith('x-')) continue;
    throw problemAt(key, `Unknown section "${section}". ${suggestion(section, SECTIONS)}`);
  }
  return document;
}

/** A plugin's file and the files that it imports, as one script. */
export interface Compiled {
  code: string;
  sourceMap: string;
  /** What it imports from packages. */
  requests: string[];
}

export interface PluginFile {
  /** From a run's record. It stands in for the file. */
  compiled?: Compiled;
  path: string;
  name: string;
  span: Span;
}

/** The files that a section names: one path, or a list of them. */
function filesUnder(document: TreeMap, section: string, what: string): PluginFile[] {
  const listed = givenChild(document, section);
  if (!listed) return [];
  return (listed.kind === 'list' ? listed.items : [listed]).map((item) => {
    const { span } = item;
    if (item.kind !== 'scalar' || typeof item.value !== 'string') {
      throw problemAt(span, `\`${section}\` takes the path of ${what}, or a list of them.`);
    }
    const path = resolve(span.source.folder, item.value);
    if (!statIfPresent(path)?.isFile()) throw problemAt(span, missingFileAdvice(item.value, path));
    return { path, name: shownPath(path), span };
  });
}

export interface PipelineFile {
  document: TreeMap;
  /** The file, and those that it extends. */
  files: string[];
  /** Those that any of the files lists. */
  plugins: PluginFile[];
}

/** `text` stands in for the file's own. */
export function readPipelineFile(file: string, parse: Parse, text?: string): PipelineFile {
  const files = [file];
  const plugins = new Map<string, PluginFile>();

  function read(path: string, readers: readonly string[], source = readSource(path)): TreeMap {
    const document = documentOf(source, path, parse);
    const bases = filesUnder(document, 'extends', 'a pipeline').map((base) => {
      if ([...readers, path].includes(base.path)) {
        throw problemAt(base.span, `${base.name} ends up extending itself. Remove one \`extends\`.`);
      }
      if (files.push(base.path) - 1 > LIMITS.extendedFiles) {
        throw problemAt(base.span, `A pipeline can extend at most ${limitText('extendedFiles')} files.`);
      }
      return read(base.path, [...readers, path]);
    });
    for (const plugin of filesUnder(document, 'plugins', 'a TypeScript or JavaScript file'))
      plugins.set(plugin.path, plugin);
    return [...bases, without(document, 'extends', 'plugins')].reduce(
      (base, over) => deepMerge(base, over) as TreeMap,
    );
  }

  const given = text === undefined ? undefined : { name: shownPath(file), text, folder: dirname(file) };
  return { document: read(file, [], given), files, plugins: [...plugins.values()] };
}
