// Reads a pipeline's file, merged over the files that it extends.
import { readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { UserError } from '../common/errors.ts';
import { LIMITS, limitText } from '../common/limits.ts';
import { problemAt, type Source } from '../common/source.ts';
import { decodeText } from '../common/text.ts';
import { statIfPresent } from '../common/walk.ts';
import { suggestion } from '../common/wording.ts';
import { missingFileAdvice } from './paths.ts';
import { child, deepMerge, expectMap, type Tree, type TreeMap, without } from './tree.ts';

const SECTIONS = ['extends', 'params', 'seed', 'nodes', 'claims'];

export function shownPath(path: string): string {
  const fromHere = relative(process.cwd(), path);
  return fromHere.startsWith('..') ? path : fromHere || '.';
}

type Parse = (source: Source, path: string) => Tree | undefined;

function readOne(path: string, parse: Parse): TreeMap {
  const name = shownPath(path);
  if ((statIfPresent(path)?.size ?? 0) > LIMITS.fileBytes) {
    throw new UserError(
      `${name} is larger than ${limitText('fileBytes')} bytes, which is the limit for a pipeline.`,
    );
  }
  const source: Source = { name, text: decodeText(readFileSync(path)), folder: dirname(path) };
  const tree = parse(source, path);
  if (!tree)
    throw problemAt(
      { source, start: 0, end: 0 },
      'This file is empty. `pipe init` writes a pipeline to start from.',
    );
  const document = expectMap(tree, 'A pipeline');
  for (const [section, { key }] of document.entries) {
    if (section === 'plugins') throw problemAt(key, 'This version of pipe cannot load plugins.');
    // Sections named x-… hold anchors, as in Compose files.
    if (SECTIONS.includes(section) || section.startsWith('x-')) continue;
    throw problemAt(key, `Unknown section "${section}". ${suggestion(section, SECTIONS)}`);
  }
  return document;
}

/** `files` lists the file, and those that it extends. */
export function readPipelineFile(file: string, parse: Parse): { document: TreeMap; files: string[] } {
  const files = [file];

  function read(path: string, readers: readonly string[]): TreeMap {
    const document = readOne(path, parse);
    const bases = child(document, 'extends');
    if (!bases) return document;
    const trees = (bases.kind === 'list' ? bases.items : [bases]).map((base) => {
      if (base.kind !== 'scalar' || typeof base.value !== 'string') {
        throw problemAt(base.span, '`extends` takes the path of a pipeline, or a list of them.');
      }
      const basePath = resolve(dirname(path), base.value);
      if (!statIfPresent(basePath)?.isFile())
        throw problemAt(base.span, missingFileAdvice(base.value, basePath));
      if ([...readers, path].includes(basePath)) {
        throw problemAt(base.span, `${base.value} ends up extending itself. Remove one \`extends\`.`);
      }
      if (files.push(basePath) - 1 > LIMITS.extendedFiles) {
        throw problemAt(base.span, `A pipeline can extend at most ${limitText('extendedFiles')} files.`);
      }
      return read(basePath, [...readers, path]);
    });
    return [...trees, without(document, 'extends')].reduce((base, over) => deepMerge(base, over) as TreeMap);
  }

  return { document: read(file, []), files };
}
