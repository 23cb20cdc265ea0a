// What `pipe init` makes of a user's files: the options of a loadData node. Its paths are from the working directory.

import { basename, dirname, resolve } from 'node:path';
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { statIfPresent, walk } from '../../common/walk.ts';
import { anyOf, escapeGlob, splitNamedBy, USUAL_SPLITS } from '../../data/folders/split-names.ts';
import { type FolderSplits, splitsInFolder } from '../../data/folders/splits.ts';
import { extensionOf, isSystemFile } from '../../data/formats/files.ts';
import { readers } from '../../data/formats/index.ts';
import type { Format } from '../../data/formats/reader.ts';
import { findSplits } from './found-splits.ts';

export interface DataFlags {
  target?: string;
  text?: string[];
  columns?: string[];
  config?: string;
}

export interface DataSource extends DataFlags {
  /** A file, or the folder that `files` are in. */
  path: string;
  isFolder: boolean;
  /** Below the folder, with forward slashes. For one file, its name. */
  files: string[];
}

export interface Layout {
  format: Format;
  /** A path or a pattern, or one for each role. */
  splits: Record<string, string | Record<string, string>>;
  target?: string;
  holdoutFrom?: 'end';
  /** Goes beside the format in the pipeline. */
  comment?: string;
  /** What the user should know of how it was decided. */
  notes: string[];
  /** Files that have no targets, and so are for `pipe predict`. */
  unlabelled?: string;
}

/** Files that describe a data set, and those of the project around it. */
const NO_DATA =
  /(^|\/)((readme|licen[cs]e|citation|sources|copying)(\.\w+)?|(dataset_infos?|dataset_dict|state|package(-lock)?|pipe\.schema)\.json|\w*submission\.csv|predictions\.csv|peek\.png|index|[^/]*\.(ya?ml|lock|names|info))$|^(artifacts|node_modules|predicted-masks)\/|^model\/model\./i;

const MOST_NAMED = 20;

export function sourceAt(path: string, flags: DataFlags): DataSource {
  const stats = statIfPresent(path);
  if (!stats) throw new UserError(`There is no file or folder ${path}.`);
  if (!stats.isDirectory()) return { ...flags, path, isFolder: false, files: [basename(path)] };
  const files = [...walk(path)]
    .map(({ name }) => name)
    .filter((name) => !isSystemFile(name) && !NO_DATA.test(name));
  return { ...flags, path: path.replace(/(?<=.)\/+$/, ''), isFolder: true, files };
}

export function endsIn(extensions: readonly string[]): (name: string) => boolean {
  return (name) => extensions.includes(extensionOf(name));
}

export function pathOf({ path, isFolder }: DataSource, file: string): string {
  return isFolder ? [path, file].filter((part) => part !== '.').join('/') || '.' : path;
}

export function commonFolder(files: readonly string[]): string {
  let folder = dirname(files[0]);
  while (folder !== '.' && !files.every((file) => file.startsWith(`${folder}/`))) folder = dirname(folder);
  return folder;
}

/** A path or a pattern that gives these files, and none of the others that `isRead`. */
export function selecting(
  source: DataSource,
  files: readonly string[],
  isRead: (name: string) => boolean,
): string {
  if (files.length === 1) return pathOf(source, files[0]);
  const folder = commonFolder(files);
  const base = pathOf(source, folder);
  const there = [...walk(base)].filter(
    ({ name }) => isRead(name) && !isSystemFile(name) && !name.startsWith('artifacts/'),
  );
  // The folder that pipe is run in will hold its outputs too.
  if (there.length === files.length && base !== '.') return base;
  const below = files.map((file) => (folder === '.' ? file : file.slice(folder.length + 1)));
  const patterns = below.map((file) =>
    files.length <= MOST_NAMED
      ? escapeGlob(file)
      : `${file.includes('/') ? `${escapeGlob(file.split('/')[0])}/**/` : ''}*${escapeGlob(/(\.\w+)?(\.gz)?$/.exec(file)?.[0] ?? '')}`,
  );
  return `${base}/${anyOf(patterns)}`;
}

function splitsDeclaredIn({ path, isFolder, config }: DataSource, type: string): FolderSplits | undefined {
  const { folder } = readers.create(readers.choose(type));
  try {
    return folder && isFolder
      ? splitsInFolder({ path: resolve(path), name: path }, folder, config)
      : undefined;
  } catch (error) {
    if (!(error instanceof UserError) || config !== undefined) throw error;
    // With no card to call them configs, north/train.csv and south/train.csv are parts of one split.
    if (!statIfPresent(`${path}/README.md`)) return undefined;
    throw new UserError(error.message.replace(/`config: (.*?)`.*/, '--config $1.'));
  }
}

/** The splits that a data set's own card or names give, as loadData would find them. Only the usual three are kept. */
function declaredSplits(source: DataSource, type: string): Pick<Layout, 'splits' | 'notes'> | undefined {
  const found = splitsDeclaredIn(source, type);
  const { path } = source;
  const names = [...(found?.splits.keys() ?? [])];
  const chosen = USUAL_SPLITS.flatMap((split) => {
    const name = names.includes(split) ? split : names.find((each) => splitNamedBy(each) === split);
    return name ? [[split, name]] : [];
  });
  if (!found || chosen[0]?.[0] !== 'train') return undefined;
  const spelled = (name: string): string => {
    const { path: below, glob } = found.splits.get(name) ?? {};
    return [path, below, glob].filter(Boolean).join('/');
  };
  const others = names.filter((name) => !chosen.some(([, own]) => own === name));
  const unused =
    others.length > 0 ? [`These splits are left out: ${listed(others)}. Add them under \`splits\`.`] : [];
  return {
    splits: Object.fromEntries(chosen.map(([split, name]) => [split, spelled(name)])),
    notes: [...found.notes, ...unused],
  };
}

/** The splits of a format that reads one path for each. `isRead` tells the files that it would take from a folder. */
export function splitsOf(
  source: DataSource,
  type: string,
  files: readonly string[],
  isRead: (name: string) => boolean,
): Pick<Layout, 'splits' | 'notes'> {
  const declared = declaredSplits(source, type);
  if (declared) return declared;
  if (source.config !== undefined)
    throw new UserError(`--config chooses among the configs of a data set, and ${source.path} has none.`);
  if (!source.isFolder) return { splits: { train: source.path }, notes: [] };
  const found = findSplits(source.path, files);
  const isDivided = found.length > 1 || !statIfPresent(found[0][1])?.isDirectory();
  return {
    splits: isDivided ? Object.fromEntries(found) : { train: selecting(source, files, isRead) },
    notes: [],
  };
}

/** The split that a file's path names. One that names none is for training. */
export function splitOfFile(file: string): string {
  // MNIST calls its test set t10k.
  const named = file.split('/').map((part) => (/^t10k\b/.test(part) ? 'test' : splitNamedBy(part)));
  return named.findLast(Boolean) ?? 'train';
}

/** For a format whose split has several paths. `roleOf` gives nothing for a file that has no role. */
export function splitsByRole(
  source: DataSource,
  files: readonly string[],
  roleOf: (file: string) => string | undefined,
  pathFor: (own: string[]) => string,
): Pick<Layout, 'splits' | 'notes'> {
  const used = files.filter(roleOf);
  const names = USUAL_SPLITS.filter((split) => used.some((file) => splitOfFile(file) === split));
  const splits = names.map((split) => {
    const own = used.filter((file) => splitOfFile(file) === split);
    const roles = unique(own.map((file) => roleOf(file) as string)).sort();
    const paths = roles.map((role) => [role, pathFor(own.filter((file) => roleOf(file) === role))]);
    return [names.length === 1 ? 'train' : split, Object.fromEntries(paths)];
  });
  const others = files.filter((file) => !roleOf(file));
  const notes =
    others.length > 0 ? [`In ${source.path}, these files are left out: ${listed(others, 5)}.`] : [];
  return { splits: Object.fromEntries(splits), notes };
}

/** For a role that takes one file. */
export function onlyFile(source: DataSource): (own: string[]) => string {
  return (own) => {
    if (own.length === 1) return pathOf(source, own[0]);
    throw new UserError(
      `In ${source.path}, ${listed(own, 4)} all look like the same part of one split. Keep only one of them in the folder.`,
    );
  };
}
