// ONNX Runtime's two builds behind one interface: the native one, and WebAssembly where that is missing.

import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type * as Ort from 'onnxruntime-web';
import { mapValues, range } from '../../../common/collections.ts';
import { errorMessage } from '../../../common/errors.ts';
import { requireOwn } from '../../../common/package.ts';
import { floats, type NdArray, type NdArrays, type Values, zeros } from '../../../tensors/arrays.ts';
import { isProfiling } from '../../profile.ts';
import { homeOf } from '../provider.ts';
import type { Machine } from './builder.ts';
import { BLOCKED_OPS } from './lower-blocked.ts';
import { encodeModel, type Model } from './model.ts';
import { startProfiling } from './profiling.ts';
import { whyNoNativeBuild } from './setup.ts';
import { disableTelemetry } from './telemetry.ts';

export interface Executable {
  /** Writes each result into the array that `outputs` has for it. */
  run(inputs: NdArrays, outputs: NdArrays): Promise<void>;
  release(): Promise<void>;
}

export interface Library {
  name: string;
  /** Whether `load` takes a `rewrite`. */
  canRewrite?: boolean;
  /**
   * `isLarge` says that its working memory may run to gigabytes. `rewrite` is given the encoded model as
   * ONNX Runtime has optimised it, and what it gives back is run as it stands.
   */
  load(model: Model, isLarge?: boolean, rewrite?: (optimised: Uint8Array) => Uint8Array): Promise<Executable>;
  machine(): Promise<Machine>;
}

const SENTINEL = 'sentinel';
/** An arena holds on to a model's working memory. Text has dozens of batch shapes, so only the first few get one. */
const MOST_ARENAS = { small: 4, large: 1 };

function sessionOptions(threads: number, flushes = false): Ort.InferenceSession.SessionOptions {
  return {
    intraOpNumThreads: threads,
    interOpNumThreads: 1,
    graphOptimizationLevel: 'extended',
    logSeverityLevel: 4,
    // Reusing the memory that was freed last takes less of it, and is kinder to the caches, than a fixed plan.
    enableMemPattern: false,
    // Each model has threads of its own. Waiting any longer for work, they would starve those of the next batch's shape.
    extra: {
      session: { intra_op: { spin_duration_us: '1000' }, set_denormal_as_zero: `${+flushes}` },
    },
  };
}

function tensorMaker(ort: typeof Ort): (array: NdArray) => Ort.Tensor {
  const made = new WeakMap<NdArray, Ort.Tensor>();
  return (array) => {
    const known = made.get(array);
    if (known?.data === array.values) return known;
    const tensor = new ort.Tensor(array.dtype, array.values, array.shape);
    made.set(array, tensor);
    return tensor;
  };
}

/**
 * The native binding fills the arrays that it is given, and then copies each result into a new one as well.
 * For a small model that copy of the weights costs more than the update. So the first output is a sequence,
 * which the binding refuses to convert: the call ends there, with the arrays filled and nothing copied.
 */
function withSentinelOutput(model: Model): Model {
  const seed = {
    name: `${SENTINEL}.seed`,
    shape: [],
    dtype: 'float32',
    values: new Float32Array(1),
  } as const;
  return {
    ...model,
    constants: [...model.constants, seed],
    nodes: [
      ...model.nodes,
      { op: 'SequenceConstruct', inputs: [seed.name], output: SENTINEL, attributes: {} },
    ],
    outputs: [{ name: SENTINEL }, ...model.outputs],
  };
}

/** A file of the package that npm installed with pipe, or else of the one from `pipe setup onnx`. Default: its main one. */
export function nativePackage<Exports = typeof Ort>(file = ''): Exports {
  disableTelemetry();
  const setUp = join(homeOf('onnx'), 'node_modules', 'onnxruntime-node');
  try {
    return requireOwn(join('onnxruntime-node', file));
  } catch (error) {
    if (existsSync(setUp)) return requireOwn(join(setUp, file));
    throw error;
  }
}

/** The binding gives an optimised model only as a file. */
async function optimised(
  ort: typeof Ort,
  model: Model,
  options: Ort.InferenceSession.SessionOptions,
): Promise<Uint8Array> {
  const folder = mkdtempSync(join(tmpdir(), 'pipe-graph-'));
  try {
    const optimizedModelFilePath = join(folder, 'model.onnx');
    const described = model.nodes.map(({ output }) => ({ name: output }));
    const encoded = encodeModel({ ...model, described });
    const session = await ort.InferenceSession.create(encoded, { ...options, optimizedModelFilePath });
    await session.release();
    return readFileSync(optimizedModelFilePath);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Has ONNX Runtime put two pixels into its blocked layout, and sees where the second one starts. */
async function probeMachine(load: Library['load']): Promise<Machine> {
  const channels = 64;
  const pixels = floats([1, channels, 1, 2], range(2 * channels));
  const blocked = zeros(pixels.shape);
  try {
    const executable = await load({
      inputs: [{ name: 'pixels', type: pixels }],
      outputs: [{ name: 'blocked', type: pixels }],
      constants: [],
      nodes: [{ op: BLOCKED_OPS.into, inputs: ['pixels'], output: 'blocked', attributes: {} }],
    });
    await executable.run({ pixels }, { blocked });
    await executable.release();
  } catch {
    // The operator does not exist on this processor.
    return {};
  }
  const block = blocked.values.indexOf(1);
  return block > 1 ? { block } : {};
}

/**
 * A confident model's gradients are subnormal numbers, on which a matrix product is ten times slower. `flushes` has the
 * processor take them for 0. That also holds for this thread's JavaScript, from the first model on.
 */
export function nativeLibrary(threads: number, flushes = false): Library {
  const ort = nativePackage();
  const toTensor = tensorMaker(ort);
  const arenas = { small: 0, large: 0 };
  const load: Library['load'] = async (model, isLarge, rewrite) => {
    const whole = withSentinelOutput(model);
    const encoded = rewrite
      ? rewrite(await optimised(ort, whole, sessionOptions(threads, flushes)))
      : encodeModel(whole);
    const size = isLarge ? 'large' : 'small';
    const enableCpuMemArena = arenas[size] < MOST_ARENAS[size];
    arenas[size] += +enableCpuMemArena;
    const profiling = isProfiling() ? startProfiling() : undefined;
    const options = {
      ...sessionOptions(threads, flushes),
      enableCpuMemArena,
      ...(rewrite && { graphOptimizationLevel: 'disabled' as const }),
      ...profiling?.options,
    };
    const session = await ort.InferenceSession.create(encoded, options);
    return {
      release() {
        arenas[size] -= +enableCpuMemArena;
        profiling?.finish(session);
        return session.release();
      },
      async run(inputs, outputs) {
        try {
          await session.run(mapValues(inputs, toTensor), {
            [SENTINEL]: null,
            ...mapValues(outputs, toTensor),
          });
        } catch (error) {
          if (!errorMessage(error).startsWith('Non tensor type')) throw error;
        }
      },
    };
  };
  let machine: Promise<Machine> | undefined;
  return { name: 'onnx', canRewrite: true, load, machine: () => (machine ??= probeMachine(load)) };
}

export function wasmLibrary(threads: number): Library {
  const ort: typeof Ort = requireOwn('onnxruntime-web');
  ort.env.wasm.numThreads = threads;
  const toTensor = tensorMaker(ort);
  const load: Library['load'] = async (model) => {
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
  return { name: 'onnx as WebAssembly', load, machine: async () => ({}) };
}

export function loadLibrary(threads: number, flushes: boolean, notify: (notice: string) => void): Library {
  try {
    return nativeLibrary(threads, flushes);
  } catch (error) {
    const cause = errorMessage(error).split('\n')[0];
    const why = whyNoNativeBuild() ?? `The native one does not load (${cause}). Try: pipe setup onnx`;
    notify(`Using ONNX Runtime's slower WebAssembly build. ${why}`);
    return wasmLibrary(threads);
  }
}
