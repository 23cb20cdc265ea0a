// On a command line `007` is a name and `1e-3` a rate, but `1.10` can be either. So such a value keeps both readings:
// it goes into text as it was typed, and an option takes the reading that it accepts.
import { childrenOf, mapChildren, type Scalar, type Tree } from './yaml/tree.ts';

export const spellingOf = ({ span }: Scalar): string => span.source.text.slice(span.start, span.end);

/** As a number, it has lost digits. */
function isTooLong(scalar: Scalar): boolean {
  const { value } = scalar;
  return typeof value === 'number' && !Number.isSafeInteger(value) && /^[-+]?\d+$/.test(spellingOf(scalar));
}

/** Whether it goes into text as it is spelt, and not in its shortest form. */
export function keepsSpelling(scalar: Scalar): boolean {
  return typeof scalar.value !== 'string' && (scalar.isTyped === true || isTooLong(scalar));
}

const decimalsOf = (text: string): number => /^\d+\.(\d+)$/.exec(text)?.[1].length ?? Number.NaN;

/** As 1.10 is beside 1.9, and 0.50 is not beside 0.25. */
function isVersion(text: string, siblings: readonly Tree[]): boolean {
  const isShorter = (other: Tree): boolean =>
    other.kind === 'scalar' && decimalsOf(spellingOf(other)) < decimalsOf(text);
  return /^\d+\.\d+0$/.test(text) && siblings.some(isShorter);
}

function holdsText(tree: Tree | undefined): boolean {
  return tree?.kind === 'scalar' && typeof tree.value === 'string' && !/\$\{|^\?\?\?$/.test(tree.value);
}

/** Marks what a flag gives. `old` is the value that it replaces. */
export function asTyped(tree: Tree, old?: Tree, siblings: readonly Tree[] = []): Tree {
  if (tree.kind !== 'scalar') return mapChildren(tree, (each) => asTyped(each));
  if (typeof tree.value !== 'number' && typeof tree.value !== 'boolean') return tree;
  const text = spellingOf(tree);
  const isName =
    typeof tree.value === 'number' &&
    Number(text) === tree.value &&
    (isTooLong(tree) ||
      /^0[\dxo]/.test(text) ||
      (text !== String(tree.value) && (holdsText(old) || isVersion(text, siblings))));
  return { ...tree, isTyped: true, value: isName ? text : tree.value };
}

/** The same for the values of `--sweep`. */
export function asTypedAxis(axis: Tree, old?: Tree): Tree {
  return axis.kind === 'list' ? mapChildren(axis, (each) => asTyped(each, old, childrenOf(axis))) : axis;
}

/** A typed value's other reading. Any other value stays as it is. */
export function reread(tree: Tree): Tree {
  if (tree.kind !== 'scalar' || !tree.isTyped) return tree;
  if (typeof tree.value !== 'string') return { ...tree, value: spellingOf(tree) };
  return Number.isNaN(Number(tree.value)) ? tree : { ...tree, value: Number(tree.value) };
}

/** For a place that takes only numbers. */
export function asNumber(tree: Tree): Tree {
  return tree.kind === 'scalar' && typeof tree.value === 'string' ? reread(tree) : tree;
}
