// The nodes through which a graph's variables are set and read from outside.
import { digestOf } from '../../../common/identity.ts';
import type { Spec } from '../../../tensors/arrays.ts';
import type { Node } from './saved-model.ts';

/** A weight's name may have characters that a node's may not. */
export function handleOf(variable: string): string {
  return `v${digestOf(variable).slice(-16)}`;
}

export const feedOf = (variable: string): string => `${handleOf(variable)}/feed`;
/** Fetching it sets the variable to its feed. */
export const setterOf = (variable: string): string => `${handleOf(variable)}/set`;
export const getterOf = (variable: string): string => `${handleOf(variable)}/get`;

export function variableNodes(variable: string, { shape, dtype }: Spec): Node[] {
  const handle = handleOf(variable);
  const [type, T] = [{ dtype: { type: dtype } }, { T: { type: dtype } }];
  const [copy, assign] = [`${handle}/copy`, `${handle}/assign`];
  return [
    {
      name: handle,
      op: 'VarHandleOp',
      inputs: [],
      attributes: { ...type, shape: { shape }, shared_name: handle },
    },
    { name: getterOf(variable), op: 'ReadVariableOp', inputs: [handle], attributes: type },
    { name: feedOf(variable), op: 'Placeholder', inputs: [], attributes: type },
    // A variable shares the memory that it is given, and the feed's belongs to the caller.
    { name: copy, op: 'DeepCopy', inputs: [feedOf(variable)], attributes: T },
    { name: assign, op: 'AssignVariableOp', inputs: [handle, copy], attributes: type },
    { name: setterOf(variable), op: 'VarIsInitializedOp', inputs: [handle, `^${assign}`], attributes: {} },
  ];
}
