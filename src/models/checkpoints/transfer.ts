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

const MOST_LISTED = 12;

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

  const mismatches = [
    ...wanted.flatMap(({ name, shape, dtype }) => {
      const found = offered(name);
      if (!found) return [`${name} ${shapeText(shape)} is not in the source`];
      if (found.dtype !== dtype) return [`${name} is ${dtype} here, but ${found.dtype} in the source`];
      return sameShape(found.shape, shape)
        ? []
        : [`${name} is ${shapeText(shape)} here, but ${shapeText(found.shape)} in the source`];
    }),
    ...Object.keys(source)
      .filter((name) => offered(name) && !names.includes(name))
      .map((name) => `${name} ${shapeText(source[name].shape)} is only in the source`),
  ];
  if (mismatches.length === 0) return wanted.map(({ name }) => name);
  const more = mismatches.length > MOST_LISTED ? [`and ${mismatches.length - MOST_LISTED} more`] : [];
  const lines = [...mismatches.slice(0, MOST_LISTED), ...more].map((line) => `\n    ${line}`).join('');
  const prefix = strayPrefix(wanted, Object.keys(source));
  const advice = prefix
    ? `The source's names start with "${prefix}". For a file, take that off with \`rename: {"${prefix}": ""}\`.`
    : "List those that should start fresh under `reset`, and the source's to ignore under `drop`.";
  throw new UserError(`The weights do not fit this model. ${advice}${lines}`);
}
