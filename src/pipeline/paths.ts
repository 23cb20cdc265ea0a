// Turns the paths in a pipeline into places on disk, and says what is wrong with one that leads nowhere.
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import picomatch from 'picomatch';
import type { PathLink } from '../common/links.ts';
import { requireOwn } from '../common/package.ts';
import { problemAt, type Span } from '../common/source.ts';
import { statIfPresent, walk } from '../common/walk.ts';
import { closest } from '../common/wording.ts';

function packageFile(text: string, span: Span): string {
  const [, name, inside] = /^npm:((?:@[^/]+\/)?[^/]+)\/?(.*)$/.exec(text) ?? [];
  if (!name) throw problemAt(span, 'Write a file of a package as npm:PACKAGE/PATH.');
  // Not require.resolve: a package's `exports` may hide its data files.
  const loaders = [createRequire(join(span.source.folder, 'pipeline.yaml')), requireOwn];
  const folders = loaders
    .flatMap((loader) => loader.resolve.paths(name) ?? [])
    .map((modules) => join(modules, name));
  const installed = folders.find((folder) => statIfPresent(folder));
  if (!installed) throw problemAt(span, `The package ${name} is not installed. Run: npm install ${name}`);
  return join(installed, inside);
}

export function resolvePath(link: PathLink, span: Span, pipelineFolder: string): PathLink {
  const locate = (text: string): string =>
    text.startsWith('npm:') ? packageFile(text, span) : resolve(span.source.folder, text);
  const scanned = link.access === 'search' ? picomatch.scan(link.text) : undefined;
  // A file may really be named `a (1).csv` or `b[2].txt`.
  const isGlob = scanned?.isGlob && /[*?[{]/.test(scanned.glob) && !statIfPresent(locate(link.text));
  const [base, glob] = isGlob ? [scanned.base, scanned.glob] : [link.text, undefined];
  const absolute = locate(base);
  const portable = base.startsWith('npm:') ? base : relative(pipelineFolder, absolute).split(sep).join('/');
  return { ...link, absolute, glob, relative: [portable, glob].filter(Boolean).join('/') || '.' };
}

export function missingFileAdvice(text: string, absolute: string): string {
  const folder = dirname(absolute);
  const neighbours = statIfPresent(folder)?.isDirectory() ? readdirSync(folder) : [];
  const match = closest(basename(absolute), neighbours);
  const advice = match
    ? `Did you mean "${match}"?`
    : `Paths are relative to the file that holds them, so this is ${absolute}.`;
  return `There is no file ${text}. ${advice}`;
}

/** What keeps a path from being read, if anything. */
export function unreadable({ text, absolute, glob, access }: PathLink): string | undefined {
  if (glob !== undefined) {
    return walk(absolute, { glob }).next().done
      ? `No file matches ${text}. It is looked for in ${absolute}.`
      : undefined;
  }
  const stats = statIfPresent(absolute);
  if (!stats) return missingFileAdvice(text, absolute);
  return access === 'read' && !stats.isFile() ? `${text} is a folder, and a file is needed here.` : undefined;
}

/** A path, then the folder that holds it, and so on up to the root. */
export function* upwards(path: string): Generator<string> {
  for (let current = path; ; current = dirname(current)) {
    yield current;
    if (dirname(current) === current) return;
  }
}
