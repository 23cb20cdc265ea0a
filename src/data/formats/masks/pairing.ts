// Finds each picture's mask by its name. Endings do not count, and folders below the split's do.
import { parse } from 'node:path/posix';
import { groupBy, remember } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { counted, listed } from '../../../common/format.ts';
import type { FoundFile } from '../files.ts';

/** In each, `*` stands for what the name of a picture and that of its mask share. */
export interface Naming {
  pictureName?: string;
  maskName?: string;
}

export interface Pair {
  picture: FoundFile;
  mask?: FoundFile;
}

/** The file's folder and the shared part of its name, or undefined if its name does not fit the pattern. */
export function keyOf({ relative }: Pick<FoundFile, 'relative'>, pattern = '*'): string | undefined {
  const [{ dir, name }, [before, after]] = [parse(relative), pattern.normalize('NFC').split('*')];
  const fits = name.startsWith(before) && name.slice(before.length).endsWith(after);
  return fits ? `${dir}/${name.slice(before.length, name.length - after.length)}` : undefined;
}

/** `*`, and then a pattern for each of the words that the name ends in, such as `*_mask`. Numbers are no words. */
function patternsFor({ relative }: FoundFile): string[] {
  const parts = parse(relative).name.split(/(?<=[^_. -])(?=[_. -])/);
  const words = parts.slice(
    1 +
      Math.max(
        0,
        parts.findLastIndex((part) => !/^[_. -]+\p{L}/u.test(part)),
      ),
  );
  return ['*', ...words.map((_, at) => `*${words.slice(-1 - at).join('')}`)];
}

/** The patterns under which the most pictures have a mask. */
function namingOf(pictures: readonly FoundFile[], masks: readonly FoundFile[], given: Naming): Naming {
  const isShared = (pattern: string): boolean => pictures.every((picture) => keyOf(picture, pattern));
  for (const pictureName of given.pictureName
    ? [given.pictureName]
    : patternsFor(pictures[0]).filter(isShared)) {
    const byKey = new Map(pictures.map((picture) => [keyOf(picture, pictureName), picture]));
    const found = new Map<string, FoundFile[]>();
    for (const mask of masks) {
      for (const pattern of given.maskName ? [given.maskName] : patternsFor(mask)) {
        const key = keyOf(mask, pattern);
        const picture = key && byKey.get(key);
        if (picture && picture.path !== mask.path) remember(found, pattern, () => []).push(mask);
      }
    }
    const most = Math.max(...[...found.values()].map(({ length }) => length));
    const best = [...found.keys()].filter((pattern) => found.get(pattern)?.length === most);
    if (best.length === 1) return { pictureName, maskName: best[0] };
    if (best.length > 1)
      throw new UserError(
        `There are several kinds of mask for each picture: ${listed(best)}. Choose one, as in \`maskName: "${best.at(-1)}"\`.`,
      );
  }
  return given;
}

/** The pictures, which need not all have a mask. If both lie in one folder, the masks are no pictures. */
export function paired(
  pictures: readonly FoundFile[],
  masks: readonly FoundFile[],
  given: Naming,
): { pairs: Pair[]; naming: Naming; strays: FoundFile[] } {
  const naming = namingOf(pictures, masks, given);
  const picturePaths = new Set(pictures.map(({ path }) => path));
  // Where every file fits the masks' pattern, only the pictures' can tell them apart.
  const isPicture = (file: FoundFile): boolean =>
    picturePaths.has(file.path) && (naming.maskName ?? '*') === '*' && !!keyOf(file, naming.pictureName);
  const fitting = masks.filter((mask) => keyOf(mask, naming.maskName) && !isPicture(mask));
  const maskPaths = new Set(fitting.map(({ path }) => path));
  const byKey = groupBy(fitting, (mask) => keyOf(mask, naming.maskName));
  const pairs = pictures.flatMap((picture): Pair | [] => {
    const key = keyOf(picture, naming.pictureName);
    if (!key || maskPaths.has(picture.path)) return [];
    const [mask, other] = byKey.get(key) ?? [];
    if (!other) return { picture, mask };
    throw new UserError(`${mask.name} and ${other.name} are both masks of ${picture.name}. Take one out.`);
  });
  const used = new Set(pairs.map(({ mask }) => mask));
  return { pairs, naming, strays: fitting.filter((mask) => !used.has(mask)) };
}

/** Throws a UserError if a picture has no mask. `folder` is where the masks were looked for. */
export function checkPaired(
  pairs: readonly Pair[],
  naming: Naming,
  folder: string,
  example: FoundFile,
): void {
  const [first, ...others] = pairs.filter(({ mask }) => !mask).map(({ picture }) => picture);
  if (!first) return;
  const { dir, base } = parse(keyOf(first, naming.pictureName) as string);
  const wanted = `${dir === '/' ? '' : `${dir}/`}${(naming.maskName ?? '*').split('*').join(base)}`;
  const more =
    others.length > 0
      ? ` ${counted(others.length, 'other picture lacks', 'other pictures lack')} one too.`
      : '';
  const advice =
    others.length + 1 < pairs.length
      ? 'Add it, take the picture out, or give the split a `list` of the pictures to use.'
      : `The masks have names such as ${example.relative}. Say how the names correspond, with the format's \`pictureName\` and \`maskName\`.`;
  throw new UserError(
    `${first.name} has no mask: ${folder} holds no "${wanted}", with any ending.${more} ${advice}`,
  );
}
