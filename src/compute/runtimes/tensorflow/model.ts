// Programs and their variables, loaded into TensorFlow.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { NdArray, NdArrays, Spec, Values } from '../../../tensors/arrays.ts';
import type { Binding } from './binding.ts';
import type { Lowered } from './lower.ts';
import { ELEMENT_TYPES, encodeSavedModel, TAG } from './saved-model.ts';
import { feedOf, getterOf, setterOf, variableNodes } from './variables.ts';

export interface Model {
  run(feeds: NdArrays, fetches: readonly string[]): Values[];
  set(variables: NdArrays): void;
  get(names: readonly string[]): NdArrays;
  unload(): void;
}

/** The binding reads graphs only from a folder. */
function loadGraph(binding: Binding, bytes: Uint8Array): number {
  const folder = mkdtempSync(join(tmpdir(), 'pipe-graph-'));
  try {
    writeFileSync(join(folder, 'saved_model.pb'), bytes);
    return binding.loadSavedModel(folder, TAG);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export function loadModel(
  binding: Binding,
  variables: Record<string, Spec>,
  programs: readonly Lowered[],
): Model {
  const own = Object.entries(variables).flatMap(([name, spec]) => variableNodes(name, spec));
  const id = loadGraph(binding, encodeSavedModel([...own, ...programs.flatMap(({ nodes }) => nodes)]));
  const tensorOf = ({ shape, dtype, values }: NdArray): number =>
    binding.createTensor(shape, ELEMENT_TYPES[dtype], values);
  const listed = (names: readonly string[]): string => names.map((name) => `${name}:0`).join();

  const run: Model['run'] = (feeds, fetches) => {
    if (fetches.length === 0) return [];
    const tensors = Object.values(feeds).map(tensorOf);
    try {
      const results = binding
        .runSavedModel(id, tensors, listed(Object.keys(feeds)), listed(fetches))
        .map((result) => result.id);
      tensors.push(...results);
      return results.map((result) => binding.tensorDataSync(result));
    } finally {
      for (const tensor of tensors) binding.deleteTensor(tensor);
    }
  };

  return {
    run,
    set(arrays) {
      const feeds = Object.entries(arrays).map(([name, array]) => [feedOf(name), array]);
      run(Object.fromEntries(feeds), Object.keys(arrays).map(setterOf));
    },
    get(names) {
      const results = run({}, names.map(getterOf));
      return Object.fromEntries(names.map((name, at) => [name, { ...variables[name], values: results[at] }]));
    },
    unload: () => binding.deleteSavedModel(id),
  };
}
