// Runs the program itself, eagerly, on TensorFlow.js's plain JavaScript backend. The other runtimes are tested against it.
import type { KernelFunc, NamedTensorInfoMap, TensorInfo } from '@tensorflow/tfjs';
import { mapValues } from '../../../common/collections.ts';
import {
  copyOf,
  type DType,
  loaded,
  type MaybeDeferred,
  type NdArray,
  type NdArrays,
  sizeOf,
  type Values,
} from '../../../tensors/arrays.ts';
import { type Effects, fillMask, type Runtime, type Session, type SessionOptions } from '../../program.ts';
import { type Tensor, type Tensors, tf } from '../../tf.ts';
import { COMPOSITES } from '../../trace/kernels/index.ts';
import type { KernelAttributes } from '../../trace/kernels/kernel.ts';

function toTensor({ values, shape, dtype }: NdArray): Tensor {
  return tf.tensor(values.slice(), [...shape], dtype as Tensor['dtype']);
}

function toArray(tensor: Tensor): NdArray {
  return copyOf({ shape: tensor.shape, dtype: tensor.dtype as DType, values: tensor.dataSync() });
}

function newTensor(values: Values, shape: number[]): TensorInfo {
  return { dataId: tf.backend().write(values, shape, 'float32'), shape, dtype: 'float32' };
}

function replaceKernel(kernelName: string, kernelFunc: KernelFunc): void {
  tf.unregisterKernel(kernelName, 'cpu');
  tf.registerKernel({ kernelName, backendName: 'cpu', kernelFunc });
}

/** An embedding's gradient. The stock kernel keeps a masked copy of its input for every row of the table. */
function segmentSum({ x, segmentIds }: NamedTensorInfoMap, segments: number): TensorInfo {
  const [terms, ids] = [x, segmentIds].map(
    (info) => tf.backend().readSync((info as TensorInfo).dataId) as Float32Array,
  );
  const shape = [segments, ...(x as TensorInfo).shape.slice((segmentIds as TensorInfo).shape.length)];
  const width = sizeOf(shape.slice(1));
  const totals = new Float32Array(segments * width);
  for (const [row, id] of ids.entries()) {
    for (let column = 0; column < width; column++) totals[id * width + column] += terms[row * width + column];
  }
  return newTensor(totals, shape);
}

function openSession(initial: MaybeDeferred, options?: SessionOptions): Session {
  const variables: Tensors = {};
  const replace = (changed: Tensors): void => {
    for (const [name, tensor] of Object.entries(changed)) {
      variables[name]?.dispose();
      variables[name] = tensor;
    }
  };
  replace(mapValues(initial, (array) => toTensor(loaded(array))));

  return {
    set: (arrays) => replace(mapValues(arrays, toTensor)),
    get: (names) => Object.fromEntries(names.map((name) => [name, toArray(variables[name])])),
    close: () => tf.dispose(variables),
    async run(program, inputs, random = []) {
      // Lets signals and messages in, as the native runtimes do between calls.
      await new Promise((resolve) => setImmediate(resolve));
      const writes: Tensors = {};
      let masks = 0;
      const effects: Effects = {
        read: (name) => variables[name],
        write: (name, value) => {
          writes[name]?.dispose();
          writes[name] = tf.keep(tf.clone(value));
        },
        mask: (shape, probability, value) => {
          const values = new Float32Array(sizeOf(shape));
          fillMask(values, { index: masks++, probability, value }, random);
          return tf.tensor(values, [...shape]);
        },
        sumOverRanks(value) {
          const values = Float32Array.from(value.dataSync());
          options?.ranks?.sum(values);
          return tf.tensor(values, value.shape);
        },
      };
      let outputs: NdArrays = {};
      tf.tidy(() => {
        outputs = mapValues(program(mapValues(inputs, toTensor), effects), toArray);
      });
      replace(writes);
      return outputs;
    },
  };
}

export function referenceRuntime(): Runtime {
  replaceKernel('UnsortedSegmentSum', ({ inputs, attrs }) =>
    segmentSum(inputs, attrs?.numSegments as number),
  );
  // The stock ones ignore `halfPixelCenters`.
  for (const name of ['ResizeBilinearGrad', 'ResizeNearestNeighborGrad']) {
    replaceKernel(name, ({ inputs, attrs }) => {
      const gradient = COMPOSITES[name](inputs as Tensors, attrs as unknown as KernelAttributes);
      return newTensor(gradient.dataSync(), gradient.shape);
    });
  }
  return { name: 'reference', open: openSession };
}
