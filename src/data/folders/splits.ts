// The splits of a data set's folder, as Hugging Face's `datasets` finds them: by its README, or else by the names in it.
// Even a run with nothing to do asks, so only names are looked at.
import picomatch from 'picomatch';
import { remember, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed, suggestion } from '../../common/format.ts';
import { namesBelow } from '../../common/walk.ts';
import { extensionOf, isSystemFile } from '../formats/files.ts';
import { isMetadataFile } from '../formats/metadata-files.ts';
import type { FolderContents, SourceFile } from '../formats/reader.ts';
import { type CardConfig, configsInCard } from './dataset-card.ts';
import { anyOf, escapeGlob, mayNameSplit, splitNamedBy } from './split-names.ts';

/** As in train-00000-of-00002.parquet, where a split may have any name. */
const SHARD = /^(.+)-(\d{5})-of-(\d{5})[^/]*$/;
const ABOUT_THE_DATA = /(^|\/)(README\.md|(dataset_infos?|dataset_dict|config|state)\.json)$/;
const MOST_SPELLED = 10;
const STORE_MARK = 'store/format.json';

/** A file or a folder below the data set's own, and with `glob` some of that folder's files. */
export interface Selected {
  path: string;
  glob?: string;
}

export interface FolderSplits {
  splits: Map<string, Selected>;
  /** What the user should know. */
  notes: string[];
}

interface FoundSplit {
  files: string[];
  /** Each matches some of its files, or a folder that holds them. */
  patterns: string[];
}

interface Config {
  name: string;
  isDefault?: boolean;
  splits: Map<string, FoundSplit>;
  /** Its files that are in no split. */
  strays: string[];
}

function addTo(splits: Config['splits'], split: string, file: string, pattern: string): void {
  const found = remember(splits, split, () => ({ files: [], patterns: [] }));
  found.files.push(file);
  if (found.patterns.at(-1) !== pattern) found.patterns.push(pattern);
}

/** The part of a file's path that names its split. */
interface Naming {
  file: string;
  /** The folders above it. */
  parents: string[];
  part: string;
  /** The split's own name, if it is one that must not be joined with others of its kind. */
  own?: string;
}

/** A folder such as mode=train is a column, unless that column is the split. */
function namesSplit(folder: string): boolean {
  return (
    splitNamedBy(folder) !== undefined && (!folder.includes('=') || /^(split|set|subset)=/i.test(folder))
  );
}

/** How many folders all of these sorted paths start with. */
function sharedDepth(files: readonly string[]): number {
  const [first, last] = [files[0], files[files.length - 1]].map((file) => file.split('/').slice(0, -1));
  const differing = first.findIndex((part, depth) => part !== last[depth]);
  return differing < 0 ? first.length : differing;
}

function namingOf(file: string, shared: number, { hasClassFolders }: FolderContents): Naming | undefined {
  const parts = file.split('/');
  const last = parts.length - 1;
  const at = parts.findIndex((part, depth) => depth >= shared && depth < last && namesSplit(part));
  if (at >= 0) {
    const isOwn = hasClassFolders || splitNamedBy(parts[at]) !== 'train';
    return { file, parents: parts.slice(0, at), part: parts[at], own: isOwn ? parts[at] : undefined };
  }
  if (hasClassFolders) return undefined;
  const [part, parents] = [parts[last], parts.slice(0, last)];
  const shardOf = SHARD.exec(part)?.[1];
  const split = splitNamedBy(part);
  if (!shardOf && !split) return undefined;
  // As for dev_matched.tsv and dev_mismatched.tsv.
  const stem = part.replace(/(\.\w+)?\.gz$|\.\w+$/, '').replaceAll(/[-_. ]*\d+/g, '');
  return { file, parents, part, own: shardOf ?? (split === 'train' ? undefined : stem) };
}

/** Files that differ only in their numbers are written once, since a glob has a greatest length. */
function patternOf({ file, part }: Naming, names: number): string {
  if (!file.endsWith(part)) return escapeGlob(part);
  const [, split, , total] = SHARD.exec(part) ?? [];
  if (Number(total) > 1) return `${escapeGlob(split)}-?????-of-*`;
  return names > MOST_SPELLED ? escapeGlob(part).replaceAll(/\d+/g, '+([0-9])') : escapeGlob(part);
}

/** Nothing unless it is sure that the names are those of splits: `train` may be a class beside `car`, or a word in a title. */
function configsByName(files: readonly string[], contents: FolderContents, isChosen: boolean): Config[] {
  if (files.length === 0) return [];
  const shared = sharedDepth(files);
  const namings = files.map((file) => namingOf(file, shared, contents));
  const named = namings.filter((naming) => naming !== undefined);
  const strays = files.filter((_, at) => !namings[at]);
  const parts = unique(named.map(({ part }) => part));
  const kinds = unique(parts.flatMap((part) => splitNamedBy(part) ?? []));
  const isSure = kinds.length > 1 || (kinds.length > 0 && parts.some((part) => SHARD.test(part)));
  if (!isSure || strays.length > (contents.hasClassFolders ? 0 : 2 * named.length)) return [];

  const configs = new Map<string, Config>();
  for (const naming of named) {
    // The folders above a split are classes, as in cats/train/, or columns, as in site=north/train.csv.
    const isJoined = (part: string, depth: number): boolean =>
      depth >= shared && (part.includes('=') || (!!contents.hasClassFolders && !isChosen));
    const above = naming.parents.filter((part, depth) => !isJoined(part, depth) && part !== 'data');
    const name = above.join('/') || 'default';
    const folders = naming.parents.map((part, depth) => (isJoined(part, depth) ? '*' : escapeGlob(part)));
    const { splits } = remember(configs, name, () => ({ name, splits: new Map(), strays }));
    addTo(
      splits,
      naming.own ?? 'train',
      naming.file,
      [...folders, patternOf(naming, parts.length)].join('/'),
    );
  }
  return [...configs.values()];
}

function configInCard(config: CardConfig, files: readonly string[], contents: FolderContents): Config {
  const splits: Config['splits'] = new Map();
  for (const [split, patterns] of config.splits ?? []) {
    for (const pattern of patterns.filter(Boolean)) {
      const isMatch = picomatch(pattern);
      for (const file of files) if (isMatch(file)) addTo(splits, split, file, pattern);
    }
  }
  if (config.splits) return { ...config, splits, strays: [] };
  const own = files.filter((file) => file.startsWith(config.folder));
  const [byName] = configsByName(own, contents, false);
  if (byName) return { ...byName, name: config.name, isDefault: config.isDefault };
  for (const file of config.folder ? own : [])
    addTo(splits, 'train', file, escapeGlob(config.folder.slice(0, -1)));
  return { ...config, splits, strays: [] };
}

function chooseConfig(configs: readonly Config[], wanted: string | undefined, folder: string): Config {
  const names = configs.map(({ name }) => name);
  const chosen =
    wanted === undefined
      ? (configs.find(({ isDefault }) => isDefault) ??
        configs.find(({ name }) => name === 'default' || configs.length === 1))
      : configs.find(({ name }) => name === wanted);
  if (chosen) return chosen;
  if (wanted !== undefined)
    throw new UserError(`${folder} has no files of a config "${wanted}". ${suggestion(wanted, names)}`, [
      'config',
    ]);
  throw new UserError(
    `${folder} holds several configs, each with splits of its own: ${listed(names)}. Choose one, as in \`config: ${names[0]}\`. To join them, give each split a pattern.`,
    ['splits'],
  );
}

/** `validation` and `dev` become `valid`, unless the data set has several such splits. */
function pipeName(own: string, all: readonly string[]): string {
  const kind = splitNamedBy(own);
  if (kind && all.filter((each) => splitNamedBy(each) === kind).length === 1) return kind;
  return own.replaceAll(/[^\p{L}\p{N}_-]+/gu, '_').replace(/^(?![\p{L}_])/u, '_');
}

/** As the user would spell it, so that the step has the same key as with that spelling. */
function selectedBy({ patterns }: FoundSplit, metadata: readonly string[]): Selected {
  const glob = anyOf([...patterns.toSorted(), ...metadata]);
  const scanned = picomatch.scan(glob, { unescape: true });
  if (!scanned.isGlob) return { path: glob.replaceAll(/\\(.)/g, '$1') };
  return glob.includes('\\') ? { path: '', glob } : { path: scanned.base, glob: scanned.glob };
}

function missingShards({ files }: FoundSplit): string[] {
  const total = Number(SHARD.exec(files[0])?.[3]);
  if (!(files.length < total)) return [];
  return [`${files[0]} is one of ${total} shards, and only ${counted(files.length, 'is', 'are')} there.`];
}

/** Nothing if the folder is not divided into splits. `config` is the user's choice. */
export function splitsInFolder(
  folder: SourceFile,
  contents: FolderContents,
  config?: string,
): FolderSplits | undefined {
  const names = [...namesBelow(folder.path)];
  const card = configsInCard(folder.path);
  if (card.length === 0 && !names.some(mayNameSplit)) return undefined;
  const stores = names.flatMap((name) =>
    name.endsWith(STORE_MARK) ? name.slice(0, -STORE_MARK.length) : [],
  );
  const isData = (name: string): boolean =>
    contents.extensions.includes(extensionOf(name)) &&
    !isSystemFile(name) &&
    !ABOUT_THE_DATA.test(name) &&
    !stores.some((store) => name.startsWith(store));
  const files = names.filter(isData).sort();
  // A download may hold only some of the configs.
  const inCard = card
    .map((each) => configInCard(each, files, contents))
    .filter(({ splits }) => splits.size > 0);
  const configs = inCard.length > 0 ? inCard : configsByName(files, contents, config !== undefined);
  if (configs.length === 0) return undefined;

  const { name, splits, strays } = chooseConfig(configs, config, folder.name);
  const notes = [...splits.values()].flatMap(missingShards).map((note) => `In ${folder.name}, ${note}`);
  if (configs.length > 1 && config === undefined)
    notes.push(
      `Of the configs in ${folder.name}, ${name} is read. To choose another, give \`config\`: ${listed(configs.map((each) => each.name))}.`,
    );
  if (strays.length > 0)
    notes.push(
      `In ${folder.name}, ${counted(strays.length, 'file is', 'files are')} in no split, and left out: ${listed(strays, 3)}.`,
    );
  // One that lies above the splits' folders is about all of them.
  const metadata = contents.hasClassFolders
    ? names.filter((each) => isMetadataFile(each) && !each.includes('/')).sort()
    : [];
  const own = [...splits.keys()];
  return {
    splits: new Map([...splits].map(([split, found]) => [pipeName(split, own), selectedBy(found, metadata)])),
    notes,
  };
}
