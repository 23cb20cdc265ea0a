// Which of a checkpoint's tensors a model takes. A file may have another task's head, and older or other names.
import { matches } from '../../common/patterns.ts';
import type { WeightSpec } from '../blueprint.ts';
import type { Definition } from '../definition.ts';
import { networkOf } from '../network.ts';
import { familyOf, isPretrained } from './architecture.ts';
import type { Family } from './family.ts';

function spellingsOf(name: string, { prefix, aliases }: Family): string[] {
  const bare = name.startsWith(prefix) ? name.slice(prefix.length) : name;
  const older = (each: string): string =>
    each.replace(/Norm\.weight$/, 'Norm.gamma').replace(/Norm\.bias$/, 'Norm.beta');
  const own = [name, bare, prefix + bare];
  return [...own, ...own.map(older), ...own.flatMap((each) => aliases?.[each] ?? [])];
}

/** A checkpoint's tensors, under the model's names where it has others for them. Only a pretrained model does. */
export function underOwnNames<Tensor>(
  definition: Definition,
  tensors: Record<string, Tensor>,
): Record<string, Tensor> {
  if (!isPretrained(definition.arch)) return tensors;
  const family = familyOf(definition.arch);
  const ownNames = new Map<string | undefined, string>();
  for (const { name } of networkOf(definition).weights)
    ownNames.set(
      spellingsOf(name, family).find((each) => Object.hasOwn(tensors, each)),
      name,
    );
  return Object.fromEntries(
    Object.entries(tensors).map(([name, tensor]) => [ownNames.get(name) ?? name, tensor]),
  );
}

export function isOptional({ optional = [] }: Family, name: string): boolean {
  return optional.some((pattern) => matches(pattern, name));
}

/**
 * The tensors of a checkpoint that the model has no use for, with good reason: another task's head, or a copy.
 * Any other stray tensor shows that the file and its config.json do not belong together.
 */
export function surplus(
  family: Family,
  weights: readonly WeightSpec[],
  offered: readonly string[],
): string[] {
  const { prefix } = family;
  const rootOf = (name: string): string =>
    name.slice(name.startsWith(prefix) ? prefix.length : 0).split('.')[0];
  const names = new Set(weights.map(({ name }) => name));
  const roots = new Set(weights.filter(({ part }) => part !== 'head').map(({ name }) => rootOf(name)));
  return offered.filter((name) => !names.has(name) && (isOptional(family, name) || !roots.has(rootOf(name))));
}
