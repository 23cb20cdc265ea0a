// What a worker keeps in memory from one step of a large model to the next: the frozen weights, and the last epoch's session.
// Both are found by digests, so a step gets what it would have read from the store.
import { filterEntries, mapValues, remember } from '../../common/collections.ts';
import { type Digest, hashOf, sameValue } from '../../common/identity.ts';
import type { Runtime, Session } from '../../compute/program.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import { readParts } from '../../engine/store/parts.ts';
import type { Output } from '../../engine/store/records.ts';
import type { Store } from '../../engine/store/store.ts';
import type { Deferred, MaybeDeferred, NdArray } from '../../tensors/arrays.ts';
import { openStored } from './tensor-files.ts';

/** Of an epoch's inputs or outputs, those that its session holds. */
function heldOf(files: Record<string, Output>): Record<string, Digest> {
  const held = filterEntries(files, (_, name) => /^(weights(\..+)?|optimizer|ema)$/.test(name));
  return mapValues(held, ({ digest }) => digest);
}

interface Opened {
  session: Session;
  /** Stands for its variables' names and shapes, and its options. */
  layout: string;
}

interface Parked extends Opened {
  state: Record<string, Digest>;
  /** The session's own arrays, by file and then by name. */
  arrays: Map<Digest, MaybeDeferred>;
}

/** Nothing writes to these. By digest and name. */
const constants = new Map<string, NdArray>();
let parked: Parked | undefined;

function closeParked(): void {
  parked?.session.close();
  parked = undefined;
}

/** For a step that needs the room for weights of its own. */
export function releaseResident(): void {
  closeParked();
  constants.clear();
}

const keyOf = (name: string, digest: Digest): string => `${digest} ${name}`;

/** A model's weights. Those for which `isConstant` holds stay in memory once they are loaded, and must not be written to. */
export function sharedWeights(
  store: Store,
  output: Output,
  isConstant: (name: string) => boolean,
): Record<string, Deferred> {
  return openStored(store, output, (name, digest, read, { shape, dtype }) => {
    const known = isConstant(name) ? remember(constants, keyOf(name, digest), read) : undefined;
    return known?.dtype === dtype ? { ...known, shape } : read();
  });
}

/** For the start of a step: lets go of all constants but those of its own weights. */
export function releaseOtherWeights(
  store: Store,
  output: Output,
  isConstant: (name: string) => boolean,
): void {
  const parts = output.inParts ? readParts(store, output.digest) : [];
  const wanted = new Set(parts.flatMap(({ name, digest }) => (isConstant(name) ? keyOf(name, digest) : [])));
  for (const key of constants.keys()) if (!wanted.has(key)) constants.delete(key);
}

/** The weights to evaluate. If this worker has just trained them, they are not read again. All else is let go. */
export function weightsToEvaluate({ store, inputs }: RunningStep): MaybeDeferred {
  const trained = parked?.arrays.get(inputs.weights.digest);
  if (!trained) closeParked();
  releaseOtherWeights(store, inputs.weights, () => true);
  return { ...sharedWeights(store, inputs.weights, () => true), ...trained };
}

/** A runtime for one epoch. Its session is the last epoch's, if that holds just the state that this one starts from. */
export interface EpochRuntime extends Runtime {
  /** Keeps the session for the next epoch. `files` are what was written as `outputs`. */
  park(outputs: Record<string, Output>, files: Record<string, MaybeDeferred | undefined>): void;
  /** Closes the session, unless it is parked. */
  release(): void;
}

export function epochRuntime(runtime: Runtime, start: Record<string, Output>): EpochRuntime {
  const isContinued = !!parked && sameValue(parked.state, heldOf(start));
  if (!isContinued) closeParked();
  let opened: Opened | undefined = parked;
  parked = undefined;
  const release = (): void => opened?.session.close();
  return {
    ...runtime,
    release,
    open(variables, options) {
      const specs = Object.entries(variables).map(([name, { shape, dtype }]) => [name, shape, dtype]);
      const layout = hashOf([runtime.name, specs, { ...options, ranks: undefined }]);
      if (opened?.layout !== layout) {
        release();
        opened = { session: runtime.open(variables, options), layout };
      }
      return { ...opened.session, close: () => undefined };
    },
    park(outputs, files) {
      if (!opened || !outputs.weights?.inParts) return;
      const inMemory = (tensors: MaybeDeferred = {}): MaybeDeferred =>
        Object.fromEntries(Object.entries(tensors).filter(([, tensor]) => !('load' in tensor)));
      const arrays = Object.entries(heldOf(outputs)).map(
        ([name, digest]) => [digest, inMemory(files[name])] as const,
      );
      // A frozen model is an input only.
      parked = { ...opened, state: heldOf({ ...start, ...outputs }), arrays: new Map(arrays) };
      opened = undefined;
    },
  };
}
