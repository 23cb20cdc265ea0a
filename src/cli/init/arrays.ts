// npy, npz and IDX files: which array holds the inputs, and which the targets.

import { basename } from 'node:path';
import { groupBy } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { splitNamedBy, wordsIn } from '../../data/folders/split-names.ts';
import { USUAL_NAMES } from '../../data/formats/arrays.ts';
import { type ArrayFormat, arrayFormatOf } from '../../data/formats/binary.ts';
import { extensionOf } from '../../data/formats/files.ts';
import { arraysIn } from '../../data/formats/npz.ts';
import { type DataSource, type Layout, onlyFile, pathOf, splitsByRole } from './layout.ts';

/** An IDX file has no ending of its own. Its name usually tells, and otherwise its first bytes do. */
export function arrayKindOf(source: DataSource, file: string): ArrayFormat | undefined {
  const ending = extensionOf(file);
  if (ending === 'npy' || ending === 'npz') return ending;
  if (/idx\d?([-.]\w+)?(\.gz)?$/.test(file)) return 'idx';
  return ending === '' ? arrayFormatOf(pathOf(source, file)) : undefined;
}

/** Targets come first, since `data_labels` are no inputs. */
function roleOf(name: string): 'inputs' | 'targets' | undefined {
  const words = [name.toLowerCase(), ...wordsIn(name)];
  return (['targets', 'inputs'] as const).find((role) =>
    USUAL_NAMES[role].some((word) => words.includes(word)),
  );
}

function unpaired(path: string, names: readonly string[]): UserError {
  return new UserError(
    `${path} holds ${listed(names)}, and the names do not tell the inputs from the targets. Call them as in x_train and y_train, or images and labels.`,
  );
}

/** One archive may hold every split, as Keras's x_train, y_train, x_test and y_test. */
async function archiveLayout(source: DataSource, files: string[]): Promise<Layout> {
  const found = splitsByRole(source, files, () => 'inputs', onlyFile(source));
  const paths = Object.entries(found.splits).map(([split, roles]) => [split, Object.values(roles)[0]]);
  const [[, path]] = paths;
  const names = await arraysIn({ path, name: path });
  const wordFor = (name: string): string | undefined => name.match(/\p{L}+/gu)?.find(splitNamedBy);
  const trained = names.filter((name) => splitNamedBy(name) === 'train');
  const [x, y] = ['inputs', 'targets'].map((role) =>
    (trained.length > 0 ? trained : names).find((name) => roleOf(name) === role),
  );
  if (!x || !y) throw unpaired(path, names);
  if (trained.length === 0)
    return { ...found, splits: Object.fromEntries(paths), format: { type: 'npz', x, y } };

  // The format finds a split's arrays by the split's name, so `val` keeps that name.
  const [xs, ys] = [x, y].map((name) => name.replace(wordFor(name) as string, '{split}'));
  const words = names.flatMap((name) => wordFor(name) ?? []);
  const splits = words.filter((word) =>
    [xs, ys].every((each) => names.includes(each.replace('{split}', word))),
  );
  return {
    ...found,
    splits: Object.fromEntries(splits.map((split) => [split, path])),
    format: { type: 'npz', x: xs, y: ys },
  };
}

export async function arraysLayout(source: DataSource): Promise<Layout> {
  const kinds = groupBy(source.files, (file) => arrayKindOf(source, file));
  const [type, files] =
    [...kinds].filter(([kind]) => kind).sort((a, b) => b[1].length - a[1].length)[0] ?? [];
  if (!type) throw new UserError(`${source.path} holds no npy, npz or IDX file.`);
  if (type === 'npz') return archiveLayout(source, files);
  if (!source.isFolder)
    throw new UserError(
      `${source.path} is one array, and the targets are another. Name the folder that holds both.`,
    );
  // A download is often kept beside what it was unpacked to.
  const unpacked = files.filter(
    (file) => !files.includes(file.replace(/\.gz$/, '')) || !file.endsWith('.gz'),
  );
  const found = splitsByRole(
    source,
    unpacked,
    (file) => roleOf(basename(file).replace(/\..*/, '')),
    onlyFile(source),
  );
  if (Object.keys(found.splits.train ?? {}).length < 2) throw unpaired(source.path, files);
  return { ...found, format: { type } };
}
