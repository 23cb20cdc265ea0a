// Gradients that TensorFlow.js lacks or has wrong. Every runtime gets these in their place.
import type * as TensorFlow from '@tensorflow/tfjs';
import { overrideWindowGradients } from './window-gradients.ts';

type Tensor = TensorFlow.Tensor;

/** Kernels whose gradient is zero, and the names of their inputs. */
const ZERO_GRADIENT: [string, string[]][] = [
  ['Greater GreaterEqual Less LessEqual Equal NotEqual LogicalAnd LogicalOr', ['a', 'b']],
  ['LogicalNot All Any ArgMax ArgMin IsNan IsInf IsFinite', ['x']],
];

export function overrideGradients(tf: typeof TensorFlow): void {
  overrideWindowGradients(tf);

  /** Sums a gradient over the axes along which its input was broadcast. */
  const unbroadcast = (gradient: Tensor, { shape }: Tensor): Tensor => {
    const axes = tf.backend_util.getReductionAxes(shape, gradient.shape);
    return tf.reshape(axes.length > 0 ? tf.sum(gradient, axes) : gradient, shape);
  };

  // The stock ones forget that their operands may have been broadcast.
  const binary: Record<string, (dy: Tensor, a: Tensor, b: Tensor) => [Tensor, Tensor]> = {
    Maximum: (dy, a, b) => [tf.mul(dy, tf.greaterEqual(a, b)), tf.mul(dy, tf.less(a, b))],
    Minimum: (dy, a, b) => [tf.mul(dy, tf.lessEqual(a, b)), tf.mul(dy, tf.greater(a, b))],
    SquaredDifference: (dy, a, b) => [
      tf.mul(dy, tf.mul(tf.sub(a, b), 2)),
      tf.mul(dy, tf.mul(tf.sub(b, a), 2)),
    ],
  };
  for (const [kernelName, derive] of Object.entries(binary)) {
    tf.registerGradient({
      kernelName,
      inputsToSave: ['a', 'b'],
      gradFunc(dy, [a, b]) {
        const [byA, byB] = derive(dy as Tensor, a, b);
        return { a: () => unbroadcast(byA, a), b: () => unbroadcast(byB, b) };
      },
    });
  }

  // Without these, a mask that is computed from the model's own values stops the gradient with an error.
  for (const [names, inputs] of ZERO_GRADIENT) {
    for (const kernelName of names.split(' ')) {
      tf.registerGradient({
        kernelName,
        inputsToSave: inputs,
        gradFunc: (_, saved) =>
          Object.fromEntries(inputs.map((name, at) => [name, () => tf.zeros(saved[at].shape)])),
      });
    }
  }

  // The stock one also transposes its result.
  tf.registerGradient({
    kernelName: 'Cumsum',
    gradFunc: (dy, _, { axis, exclusive, reverse }) => ({
      x: () => tf.cumsum(dy as Tensor, axis as number, !!exclusive, !reverse),
    }),
  });

  // The stock one fails for a batch of matrices times a single one.
  tf.registerGradient({
    kernelName: 'BatchMatMul',
    inputsToSave: ['a', 'b'],
    gradFunc(gradient, [a, b], attributes) {
      const dy = gradient as Tensor;
      const [turnA, turnB] = [!!attributes.transposeA, !!attributes.transposeB];
      return {
        a: () => unbroadcast(turnA ? tf.matMul(b, dy, turnB, true) : tf.matMul(dy, b, false, !turnB), a),
        b: () => unbroadcast(turnB ? tf.matMul(dy, a, true, turnA) : tf.matMul(a, dy, !turnA, false), b),
      };
    },
  });

  // The stock one takes only indices of one axis, and miscounts batchDims.
  tf.registerGradient({
    kernelName: 'GatherV2',
    inputsToSave: ['x', 'indices'],
    gradFunc(dy, [x, indices], attributes) {
      const [axis] = tf.util.parseAxisParam(attributes.axis as number, x.shape);
      const [outer, length] = [tf.util.sizeFromShape(x.shape.slice(0, axis)), x.shape[axis]];
      const inner = x.size / outer / length;
      const scatter = (rows: Tensor, ids: Tensor, count: number): Tensor =>
        tf.unsortedSegmentSum(
          tf.reshape(rows, [ids.size, -1]),
          tf.reshape<TensorFlow.Rank.R1>(ids, [-1]),
          count,
        );
      const byBatch = (): Tensor => {
        const starts = tf.reshape(tf.range(0, outer * length, length, 'int32'), [outer, 1]);
        return scatter(dy as Tensor, tf.add(tf.reshape(indices, [outer, -1]), starts), outer * length);
      };
      const shared = (): Tensor => {
        if (outer === 1) return scatter(dy as Tensor, indices, length);
        const summed = scatter(
          tf.transpose(tf.reshape(dy as Tensor, [outer, -1, inner]), [1, 0, 2]),
          indices,
          length,
        );
        return tf.transpose(tf.reshape(summed, [length, outer, inner]), [1, 0, 2]);
      };
      return {
        x: () => tf.reshape(attributes.batchDims ? byBatch() : shared(), x.shape),
        indices: () => indices,
      };
    },
  });
}
