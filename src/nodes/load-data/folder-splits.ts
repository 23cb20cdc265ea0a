// A data set's folder may be divided into splits already. Each split of the node then gets only its own files, in its key too.
import { join } from 'node:path';
import { mapValues, remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import type { PathLink } from '../../common/links.ts';
import { statIfPresent } from '../../common/walk.ts';
import { splitNamedBy } from '../../data/folders/split-names.ts';
import { type FolderSplits, type Selected, splitsInFolder } from '../../data/folders/splits.ts';
import { readers } from '../../data/formats/index.ts';
import { checkOptions, EVERY_SPLIT, type Options } from './options.ts';

function narrowed(link: PathLink, { path, glob }: Selected): PathLink {
  const below = (base: string): string => [base.replace(/\/+$/, ''), path, glob].filter(Boolean).join('/');
  return {
    ...link,
    text: below(link.text),
    relative: below(link.relative),
    absolute: join(link.absolute, path),
    glob,
  };
}

/** The folder's name for the node's split. A folder with just one serves for any. */
function counterpartOf(split: string, { splits }: FolderSplits, folder: string): string {
  const names = [...splits.keys()];
  const isWord = /^\p{L}+$/u.test(split);
  const found = [split, isWord && splitNamedBy(split)].find((name) => name && splits.has(name));
  if (found || names.length === 1) return found || names[0];
  throw new UserError(
    `${folder} is divided into the splits ${listed(names)}, and has no "${split}". Use one of those names, or give this split a pattern for its files.`,
    ['splits', split],
  );
}

/** Now that the names of the splits are known. */
function checkLate(options: Options): void {
  function fail(path: UserError['option'], message: string): never {
    throw new UserError(message, path);
  }
  checkOptions(options, { atValue: fail, atKey: fail });
}

/** The node's splits, each with its own files, and what the user should know of that. */
export function resolveSplits(options: Options): { splits: Options['splits']; notes: string[] } {
  const { format, config } = options;
  const contents = readers.create(format).folder;
  const folders = new Map<string, { link: PathLink; found?: FolderSplits; used: string[] }>();
  function look(link: PathLink): { found?: FolderSplits; used: string[] } {
    if (!contents || link.glob !== undefined || !statIfPresent(link.absolute)?.isDirectory())
      return { used: [] };
    const folder = { path: link.absolute, name: link.text };
    return remember(folders, link.absolute, () => ({
      link,
      found: splitsInFolder(folder, contents, config),
      used: [],
    }));
  }

  const whole = options.splits[EVERY_SPLIT];
  const names = whole && [...(look(whole['']).found?.splits.keys() ?? ['train'])];
  const given = names ? Object.fromEntries(names.map((name) => [name, whole])) : options.splits;
  const splits = mapValues(given, (roles, split) =>
    mapValues(roles, (link) => {
      const { found, used } = look(link);
      if (!found) return link;
      const name = counterpartOf(split, found, link.text);
      used.push(name);
      return narrowed(link, found.splits.get(name) as Selected);
    }),
  );
  if (whole) checkLate({ ...options, splits });

  const divided = [...folders.values()].flatMap(({ found, ...rest }) => (found ? { ...found, ...rest } : []));
  const isThere = (link: PathLink): boolean => statIfPresent(link.absolute) !== undefined;
  if (
    config !== undefined &&
    divided.length === 0 &&
    Object.values(given).flatMap(Object.values).every(isThere)
  )
    throw new UserError(
      '`config` chooses among the configs of a data set, and no split is such a folder. Remove it.',
      ['config'],
    );
  const notes = divided.flatMap(({ link, splits: all, used, notes: own }) => {
    const unused = [...all.keys()].filter((name) => !used.includes(name));
    const note = `${link.text} is divided into splits, so each gets only its own files. Those of ${listed(unused)} are not read. To get all the splits, write \`splits: ${link.text}\`.`;
    return unused.length > 0 ? [...own, note] : own;
  });
  return { splits, notes };
}
