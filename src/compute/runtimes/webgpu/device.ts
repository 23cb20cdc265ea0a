// A GPU through ONNX Runtime's WebGPU provider: buffers that stay on it, and models that run on them.
import type * as Ort from 'onnxruntime-web';
import { mapValues } from '../../../common/collections.ts';
import { errorMessage, UserError } from '../../../common/errors.ts';
import { ARRAY_TYPES, bytesOf, type NdArray, type Spec, sizeOf } from '../../../tensors/arrays.ts';
import { nativePackage } from '../onnx/library.ts';
import { encodeModel, type Model } from '../onnx/model.ts';

/** Memory on the GPU. It has no shape or type of its own, and must be disposed of. */
export type GpuBuffer = Pick<Ort.Tensor, 'gpuBuffer' | 'dispose'>;

export type Feed = NdArray | (Spec & { buffer: GpuBuffer });

export interface Executable {
  /** The outputs that were named as `kept` are buffers, and the others have their `data`. */
  run(feeds: Record<string, Feed>): Record<string, Ort.Tensor>;
  release(): void;
}

export interface Device {
  load(model: Model, kept: readonly string[]): Promise<Executable>;
  upload(array: NdArray): GpuBuffer;
  download(buffer: GpuBuffer, spec: Spec): NdArray;
}

/** What lies under the package's InferenceSession. Its `run` is synchronous, as reading a variable must be. */
interface Binding {
  initOrt(): void;
  binding: {
    InferenceSession: new () => {
      loadModel(buffer: ArrayBufferLike, offset: number, length: number, options: object): Promise<void>;
      run(feeds: object, fetches: object, options: object): Record<string, Ort.Tensor>;
      dispose(): void;
    };
  };
}

/** Without them a shader could read and write outside its buffers, and a dispatch that is refused would go unnoticed. */
export const SAFEGUARDS = { validationMode: 'full', enableRobustness: true };

const OPTIONS = {
  executionProviders: [{ name: 'webgpu', ...SAFEGUARDS }],
  // Its rewrites would fold broadcasts into large constants, and bring back operators that hide a NaN.
  graphOptimizationLevel: 'disabled',
  intraOpNumThreads: 1,
  logSeverityLevel: 4,
  // On Intel GPUs a matrix product would otherwise add its parts in no fixed order.
  extra: { session: { disable_cpu_ep_fallback: '1', use_deterministic_compute: '1' } },
};

/** A tensor's own `getData` aborts the process, so buffers are written and read by a model that only copies words. */
const COPIER: Model = {
  inputs: [{ name: 'words', type: { shape: ['count'], dtype: 'int32' } }],
  outputs: [{ name: 'copy' }],
  constants: [],
  nodes: [{ op: 'Identity', inputs: ['words'], output: 'copy', attributes: {} }],
};

const SMALLER = 'Use a smaller batchSize with `accumulate`, or --device cpu.';

function explained(error: unknown): unknown {
  const message = errorMessage(error);
  if (message.includes('fallback to CPU EP'))
    return new UserError('The model has an operation that WebGPU cannot compute. Use --device cpu.');
  const [, size, limit] = /size \((\d+)\) exceeds the max buffer size limit \((\d+)\)/.exec(message) ?? [];
  if (size)
    return new UserError(`A tensor takes ${size} bytes, and this GPU allows ${limit} for one. ${SMALLER}`);
  if (/OUT_OF_\w+_MEMORY|out of memory/i.test(message))
    return new UserError(`The GPU is out of memory. ${SMALLER}`);
  return error;
}

function wordsIn({ shape, dtype }: Spec): number {
  return Math.ceil((sizeOf(shape) * ARRAY_TYPES[dtype].BYTES_PER_ELEMENT) / 4);
}

/** Loads ONNX Runtime, and starts what all its providers need. */
export function startedBinding(): Binding['binding'] {
  try {
    const { binding, initOrt } = nativePackage<Binding>('dist/binding.js');
    initOrt();
    return binding;
  } catch (error) {
    const cause = errorMessage(error).split('\n')[0];
    throw new UserError(`ONNX Runtime's native build does not load (${cause}). Try: pipe setup onnx`);
  }
}

/** The first device in a process settles which adapter all of them use. */
export async function openDevice(): Promise<Device> {
  const binding = startedBinding();
  const { Tensor } = nativePackage();
  const tensorOf = (feed: Feed): Ort.Tensor =>
    'values' in feed
      ? new Tensor(feed.dtype, feed.values, feed.shape)
      : Tensor.fromGpuBuffer(feed.buffer.gpuBuffer, { dataType: feed.dtype, dims: feed.shape });

  const load: Device['load'] = async (model, kept) => {
    const { buffer, byteOffset, byteLength } = encodeModel(model);
    const locations = Object.fromEntries(kept.map((name) => [name, 'gpu-buffer']));
    const options = { ...OPTIONS, ...(kept.length > 0 && { preferredOutputLocation: locations }) };
    const fetches = Object.fromEntries(model.outputs.map(({ name }) => [name, null]));
    const session = new binding.InferenceSession();
    try {
      await session.loadModel(buffer, byteOffset, byteLength, options);
    } catch (error) {
      throw explained(error);
    }
    return {
      release: () => session.dispose(),
      run(feeds) {
        try {
          return session.run(mapValues(feeds, tensorOf), fetches, {});
        } catch (error) {
          throw explained(error);
        }
      },
    };
  };

  const [uploader, downloader] = [await load(COPIER, ['copy']), await load(COPIER, [])];
  return {
    load,
    upload(array) {
      const values = new Int32Array(Math.max(1, wordsIn(array)));
      bytesOf(values).set(bytesOf(array.values));
      return uploader.run({ words: { shape: [values.length], dtype: 'int32', values } }).copy;
    },
    download(buffer, { shape, dtype }) {
      const words = { shape: [Math.max(1, wordsIn({ shape, dtype }))], dtype: 'int32', buffer } as const;
      const copy = downloader.run({ words }).copy.data as Int32Array<ArrayBuffer>;
      return { shape, dtype, values: new ARRAY_TYPES[dtype](copy.buffer, copy.byteOffset, sizeOf(shape)) };
    },
  };
}
