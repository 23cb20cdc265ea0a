// Starts a model from another's weights. Tensors match by name, and any mismatch that was not asked for is an error.
import { UserError, within } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { matching } from '../../common/patterns.ts';
import { type Spec, sameShape } from '../../tensors/arrays.ts';
import type { WeightSpec } from '../blueprint.ts';

export interface Transfer {
  reset?: readonly string[];
  drop?: readonly string[];
}

const MOST_LISTED = 8;

/** Each kind of mismatch is cut short on its own, so that many of one kind hide none of another. */
function linesOf(mismatches: readonly string[], what: string): string {
  const left = mismatches.length - MOST_LISTED;
  const shown =
    left > 1 ? [...mismatches.slice(0, MOST_LISTED), `and ${left} more that ${what}`] : mismatches;
  return shown.map((line) => `\n    ${line}`).join('');
}

/** What a wrapper, such as a Lightning module or DistributedDataParallel, has put before all of the model's names. */
function strayPrefix(wanted: readonly WeightSpec[], offered: readonly string[]): string | undefined {
  const first = wanted[0]?.name;
  const prefix = offered.find((name) => name.endsWith(`.${first}`))?.slice(0, -first.length);
  return prefix && wanted.every(({ name }) => !offered.includes(name)) ? prefix : undefined;
}

/** The names of the weights that come from the source. The others start fresh. */
export function inherited(
  weights: readonly WeightSpec[],
  source: Record<string, Spec>,
  { reset = [], drop = [] }: Transfer,
): string[] {
  const names = weights.map(({ name }) => name);
  const fresh = new Set(within(['reset'], () => matching(reset, names)));
  const ignored = new Set(within(['drop'], () => matching(drop, Object.keys(source))));
  const offered = (name: string): Spec | undefined =>
    Object.hasOwn(source, name) && !ignored.has(name) ? source[name] : undefined;
  // Adapters, prompts and LoRA are made to be added to a model that has none.
  const wanted = weights.filter(({ name, part }) => !fresh.has(name) && (part !== 'added' || offered(name)));

  const different = wanted.flatMap(({ name, shape, dtype }) => {
    const found = offered(name);
    if (found && found.dtype !== dtype) return `${name} is ${dtype} here, but ${found.dtype} in the source`;
    if (!found || sameShape(found.shape, shape)) return [];
    return `${name} is ${shapeText(shape)} here, but ${shapeText(found.shape)} in the source`;
  });
  const missing = wanted
    .filter(({ name }) => !offered(name))
    .map(({ name, shape }) => `${name} ${shapeText(shape)} is not in the source`);
  const spare = Object.keys(source)
    .filter((name) => offered(name) && !names.includes(name))
    .map((name) => `${name} ${shapeText(source[name].shape)} is only in the source`);
  const lines =
    linesOf(different, 'differ') +
    linesOf(missing, 'are not in the source') +
    linesOf(spare, 'are only in the source');
  if (!lines) return wanted.map(({ name }) => name);
  const prefix = strayPrefix(wanted, Object.keys(source));
  const advice = prefix
    ? `The source's names start with "${prefix}". For a file, take that off with \`rename: {"${prefix}": ""}\`.`
    : "List those that should start fresh under `reset`, and the source's to ignore under `drop`." +
      (missing.length > 0 && spare.length > 0
        ? ' If a file only has other names for them, use `rename`.'
        : '');
  throw new UserError(`The weights do not fit this model. ${advice}${lines}`);
}
