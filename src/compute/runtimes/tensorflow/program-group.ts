// The programs that work on one set of variables. TensorFlow keeps variables inside a loaded model, and a model
// cannot be extended. So a new program gets a model of its own, and the variables move there when it runs.
// Once they have moved often, all the programs are loaded as one model, and the variables stay where they are.
import { remember, unique } from '../../../common/collections.ts';
import type { NdArrays, Spec } from '../../../tensors/arrays.ts';
import type { Binding } from './binding.ts';
import type { Lowered } from './lower.ts';
import { loadModel, type Model } from './model.ts';

/** Loading a program again takes about as long as this many moves. */
const MOVES_PER_PROGRAM = 16;

/** A session's variables. While they are in a model, `arrays` may be out of date. */
export interface State {
  arrays: NdArrays;
  model?: Model;
  isChanged?: boolean;
}

export interface ProgramGroup {
  /** By their graphs' fingerprints. */
  programs: Map<string, Lowered>;
  /** The model that runs a program, with `state` in its variables. */
  enter(program: Lowered, state: State): Model;
  /** Brings `state.arrays` up to date. */
  read(state: State): void;
  /** Takes `state` out of its model, without reading it. */
  leave(state: State): void;
  unload(): void;
}

export function createProgramGroup(binding: Binding, variables: Record<string, Spec>): ProgramGroup {
  const models = new Map<Lowered, Model>();
  // A model holds the variables of one session at a time.
  const stateIn = new Map<Model, State>();
  let moves = 0;

  const read: ProgramGroup['read'] = (state) => {
    if (state.model && state.isChanged) state.arrays = state.model.get(Object.keys(variables));
    state.isChanged = false;
  };
  const leave: ProgramGroup['leave'] = (state) => {
    if (state.model) stateIn.delete(state.model);
    state.model = undefined;
  };
  const evict = (state: State): void => {
    read(state);
    leave(state);
  };
  const unload = (): void => {
    for (const state of stateIn.values()) evict(state);
    for (const model of unique(models.values())) model.unload();
  };

  function merge(): void {
    unload();
    const whole = loadModel(binding, variables, [...models.keys()]);
    for (const program of models.keys()) models.set(program, whole);
    moves = 0;
  }

  return {
    programs: new Map(),
    read,
    leave,
    unload,
    enter(program, state) {
      const modelOf = (): Model => remember(models, program, () => loadModel(binding, variables, [program]));
      if (modelOf() === state.model) return state.model;
      if (state.model && ++moves >= MOVES_PER_PROGRAM * models.size) merge();
      const model = modelOf();
      evict(state);
      const previous = stateIn.get(model);
      if (previous) evict(previous);
      model.set(state.arrays);
      stateIn.set(model, state);
      state.model = model;
      return model;
    },
  };
}
