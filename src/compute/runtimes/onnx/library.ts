// ONNX Runtime's two builds behind one interface: the native one, and WebAssembly where that is missing.
import type * as Ort from 'onnxruntime-web';
import { mapValues } from '../../../common/collections.ts';
import { errorMessage } from '../../../common/errors.ts';
import { manifest, requireOwn } from '../../../common/package.ts';
import type { NdArray, NdArrays, Values } from '../../arrays.ts';
import { encodeModel, type Model } from './model.ts';

export interface Executable {
  /** Writes each result into the array that `outputs` has for it. */
  run(inputs: NdArrays, outputs: NdArrays): Promise<void>;
  release(): Promise<void>;
}

export type Library = (model: Model) => Promise<Executable>;

const STOPPER = 'stopper';

function sessionOptions(threads: number): Ort.InferenceSession.SessionOptions {
  return {
    intraOpNumThreads: threads,
    interOpNumThreads: 1,
    graphOptimizationLevel: 'extended',
    logSeverityLevel: 4,
  };
}

function tensorMaker(ort: typeof Ort): (array: NdArray) => Ort.Tensor {
  const made = new WeakMap<NdArray, Ort.Tensor>();
  return (array) => {
    if (!made.has(array)) made.set(array, new ort.Tensor(array.dtype, array.values, array.shape));
    return made.get(array) as Ort.Tensor;
  };
}

/**
 * The native binding fills the arrays that it is given, and then copies each result into a new one as well.
 * For a small model that copy of the weights costs more than the update. So the first output is a sequence,
 * which the binding refuses to convert: the call ends there, with the arrays filled and nothing copied.
 */
function withStopper(model: Model): Model {
  const seed = { name: `${STOPPER}.seed`, shape: [], dtype: 'float32', values: new Float32Array(1) } as const;
  return {
    ...model,
    constants: [...model.constants, seed],
    nodes: [
      ...model.nodes,
      { op: 'SequenceConstruct', inputs: [seed.name], output: STOPPER, attributes: {} },
    ],
    outputs: [{ name: STOPPER }, ...model.outputs],
  };
}

export function nativeLibrary(threads: number): Library {
  const ort: typeof Ort = requireOwn('onnxruntime-node');
  const toTensor = tensorMaker(ort);
  return async (model) => {
    const session = await ort.InferenceSession.create(
      encodeModel(withStopper(model)),
      sessionOptions(threads),
    );
    return {
      release: () => session.release(),
      async run(inputs, outputs) {
        try {
          await session.run(mapValues(inputs, toTensor), {
            [STOPPER]: null,
            ...mapValues(outputs, toTensor),
          });
        } catch (error) {
          if (!errorMessage(error).startsWith('Non tensor type')) throw error;
        }
      },
    };
  };
}

export function wasmLibrary(threads: number): Library {
  const ort: typeof Ort = requireOwn('onnxruntime-web');
  ort.env.wasm.numThreads = threads;
  const toTensor = tensorMaker(ort);
  return async (model) => {
    const session = await ort.InferenceSession.create(encodeModel(model), sessionOptions(threads));
    return {
      release: () => session.release(),
      async run(inputs, outputs) {
        // This build never leaves the event loop by itself, and signals and messages must get in.
        await new Promise((resolve) => setImmediate(resolve));
        const results = await session.run(mapValues(inputs, toTensor));
        for (const [name, { values }] of Object.entries(outputs)) values.set(results[name].data as Values);
      },
    };
  };
}

export function loadLibrary(threads: number, notify: (notice: string) => void): Library {
  try {
    return nativeLibrary(threads);
  } catch {
    const version = manifest.optionalDependencies['onnxruntime-node'];
    notify(
      "Using ONNX Runtime's slower WebAssembly build. For the native one, run: " +
        `ONNXRUNTIME_NODE_INSTALL=skip npm install onnxruntime-node@${version}`,
    );
    return wasmLibrary(threads);
  }
}
