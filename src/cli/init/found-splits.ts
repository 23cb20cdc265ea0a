// The splits that a folder of data has already, told by its names: train/, churn_test.csv, NAME.val.jsonl, cats/Train/.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import {
  anyOf,
  escapeGlob,
  splitNamedBy,
  USUAL_SPLITS,
  type UsualSplit,
} from '../../data/folders/split-names.ts';

/** A pattern for these names at this depth. Numbered ones that name their split are written once. */
function patternFor(names: readonly string[], depth: number): string {
  if (names.length === 1 && depth === 0) return names[0];
  const patterns = names.map((name) => {
    const escaped = escapeGlob(name);
    return splitNamedBy(name) ? escaped.replaceAll(/\d+/g, '+([0-9])') : escaped;
  });
  return '*/'.repeat(depth) + anyOf(patterns);
}

/** The names at one depth of the `paths`, by split. Nothing if they are not those of splits. */
function splitsAt(paths: readonly string[][], depth: number): [UsualSplit, string[]][] | undefined {
  const reaching = paths.filter(({ length }) => length > depth);
  const names = unique(reaching.map((path) => path[depth]));
  const [train, valid, test, rest] = [...USUAL_SPLITS, undefined].map((split) =>
    names.filter((name) => splitNamedBy(name) === split),
  );
  const isAmongFolders = reaching.some((path) => path.length > depth + 1 && rest.includes(path[depth]));
  const hasScored = valid.length + test.length > 0;
  // One such name proves little: `train` may be a class beside `car`, and `test_tube` one beside `flask`.
  const isSure = train.length > 0 && hasScored;
  if (!isSure && (depth > 0 || isAmongFolders || train.length + valid.length + test.length === 0))
    return undefined;
  const found: [UsualSplit, string[]][] = [
    ['train', train.length > 0 ? train : rest],
    ['valid', valid],
    ['test', test],
  ];
  return found[0][1].length > 0 ? found.filter(([, own]) => own.length > 0) : undefined;
}

/** Each split and its files. `files` are below `folder`, and `train` is first. */
export function findSplits(folder: string, files: readonly string[]): [split: string, files: string][] {
  const paths = files.map((name) => name.split('/'));
  const tops = unique(paths.map(([top]) => top));
  const deepest = paths.reduce((most, { length }) => Math.max(most, length), 0);
  for (let depth = 0; depth < deepest; depth++) {
    const found = splitsAt(paths, depth);
    if (!found) continue;
    // An archive's own folder is no class.
    if (depth > 0 && tops.length === 1)
      return findSplits(
        `${folder}/${tops[0]}`,
        paths.map((path) => path.slice(1).join('/')),
      );
    for (const [split, names] of depth === 0 ? found : []) {
      if (names.length > 1 && paths.some((path) => path.length > 2 && names.includes(path[0])))
        throw new UserError(
          `${listed(names)} in ${folder} all look like the split ${split}. Join them in one folder.`,
        );
    }
    return found.map(([split, names]) => [split, `${folder}/${patternFor(names, depth)}`]);
  }
  return [['train', folder]];
}
