// A term is a tensor that is not in memory: elementwise operations on views. It is computed in the loop that needs it.
import { remember } from '../../../../common/collections.ts';
import type { DType } from '../../../../tensors/arrays.ts';
import type { Reduction } from '../kernels/loop.ts';
import type { Pointwise } from '../kernels/pointwise.ts';
import type { View } from './views.ts';

export type Term = View | { operation: Pointwise; inputs: Term[] };

/** With a reduction, the target has the stride 0 along the axes that are reduced. */
export interface Assignment {
  term: Term;
  target: View;
  reduction?: Reduction;
}

export const isView = (term: Term): term is View => 'storage' in term;

export function filled(value: number, dtype: DType = 'float32'): Term {
  return { operation: { op: 'Fill', attributes: { value }, dtype, from: dtype }, inputs: [] };
}

/** The term and all that it is made of, each once. */
export function partsOf(term: Term): Term[] {
  const parts = new Set([term]);
  for (const part of parts) if (!isView(part)) for (const input of part.inputs) parts.add(input);
  return [...parts];
}

export const viewsOf = (term: Term): View[] => partsOf(term).filter(isView);

/** The same operations on changed views. Nothing if one of them cannot be changed. */
export function withViews(term: Term, change: (view: View) => View | undefined): Term | undefined {
  const results = new Map<Term, Term | undefined>();
  const visit = (part: Term): Term | undefined =>
    remember(results, part, () => {
      if (isView(part)) return change(part);
      const inputs = part.inputs.map(visit);
      return inputs.every((input) => input !== undefined) ? { ...part, inputs } : undefined;
    });
  return visit(term);
}
