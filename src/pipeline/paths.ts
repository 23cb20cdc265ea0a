import { createRequire } from 'node:module';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import picomatch from 'picomatch';
import { closest } from '../common/format.ts';
import type { PathLink } from '../common/links.ts';
import { requireOwn } from '../common/package.ts';
import { problemAt, type Span } from '../common/source.ts';
import { statIfPresent, walk } from '../common/walk.ts';
import { inRepo } from '../engine/hub/cache.ts';
import { downloadPath } from '../engine/store/downloads.ts';
import { namesIn } from '../engine/store/store.ts';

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

/** Where a pipeline's paths lead. */
export interface Folders {
  pipeline: string;
  store: string;
}

function splitGlob(text: string, access: PathLink['access']): [base: string, glob?: string] {
  const scanned = access === 'search' && /[*?[{]/.test(text) ? picomatch.scan(text) : undefined;
  return scanned?.isGlob && /[*?[{]/.test(scanned.glob) ? [scanned.base, scanned.glob] : [text];
}

function checkSpelling({ text, access }: PathLink, span: Span): void {
  if (/^https?:\/\//i.test(text) && access !== 'write')
    throw problemAt(span, 'A download needs its checksum. Write {url: …, sha256: …}.');
  if (text.includes('\0')) throw problemAt(span, 'A path cannot hold a NUL character.');
  if (access !== 'write') return;
  if (text.startsWith('npm:')) throw problemAt(span, 'The files of a package can only be read.');
  if (text.includes('*'))
    throw problemAt(span, 'An output cannot be a glob. Name each file, or their folder.');
}

export function resolvePath(link: PathLink, span: Span, folders: Folders): PathLink {
  const { download, hub } = link;
  // Until the model is known to be whole, its path leads nowhere.
  if (hub) return { ...link, absolute: inRepo(hub, 'snapshots', 'none'), relative: link.text };
  if (download) {
    const [path, glob] = download.path === undefined ? [] : splitGlob(download.path, link.access);
    const absolute = downloadPath({ folder: folders.store }, { ...download, path });
    return { ...link, absolute, glob, relative: link.text };
  }
  checkSpelling(link, span);
  const locate = (text: string): string =>
    text.startsWith('npm:') ? packageFile(text, span) : resolve(span.source.folder, text);
  const split = splitGlob(link.text, link.access);
  // A file may really be named `a (1).csv` or `b[2].txt`.
  const [base, glob] = split[1] !== undefined && !statIfPresent(locate(link.text)) ? split : [link.text];
  const absolute = locate(base);
  const portable = base.startsWith('npm:') ? base : relative(folders.pipeline, absolute).split(sep).join('/');
  return { ...link, absolute, glob, relative: [portable, glob].filter(Boolean).join('/') || '.' };
}

export function missingFileAdvice(text: string, absolute: string): string {
  const match = closest(basename(absolute), namesIn(dirname(absolute)));
  if (match) return `There is no file ${text}. Did you mean "${match}"?`;
  if (text.includes('\\'))
    return `There is no file ${text}. Write paths with /, which works on every system.`;
  if (text.startsWith('~')) return `There is no file ${text}. Only a shell expands ~, so write the path out.`;
  const where =
    text === absolute ? '' : ` Paths are relative to the file that holds them, so this is ${absolute}.`;
  return `There is no file ${text}.${where}`;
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
  if (!stats.isFile() && !stats.isDirectory())
    return `${text} is a pipe or a device, whose content cannot be tracked. Save it to a file.`;
  return access === 'read' && !stats.isFile() ? `${text} is a folder, and a file is needed here.` : undefined;
}
