// How a quantized weight is stored, and how it turns back into a matrix inside the graph.

import { type Tensor, tf } from '../../compute/tf.ts';
import { type Shape, sizeOf } from '../../tensors/arrays.ts';
import { constantInit, parametersIn, type WeightSpec } from '../blueprint.ts';
import type { QuantizationScheme } from '../definition.ts';

/** A weight seen as one row for each output, or for each token. Quantization works along those rows. */
export function rowShape({ shape, form }: WeightSpec): [rows: number, columns: number] {
  const rows = form === 'table' ? shape[0] : shape[shape.length - 1];
  return [rows, sizeOf(shape) / rows];
}

export function toRows(weight: Tensor, spec: WeightSpec): Tensor {
  return spec.form === 'table' ? weight : tf.transpose(tf.reshape(weight, [-1, rowShape(spec)[0]]));
}

export function fromRows(rows: Tensor, spec: WeightSpec): Tensor {
  const matrix = tf.reshape(rows, rowShape(spec));
  return tf.reshape(spec.form === 'table' ? matrix : tf.transpose(matrix), [...spec.shape]);
}

/** The tensors that stand in for a weight. Of them, only a product quantizer's centroids can be trained. */
export function quantizedSpecs(spec: WeightSpec, scheme: QuantizationScheme): WeightSpec[] {
  const [rows, columns] = rowShape(spec);
  const parameters = parametersIn(spec);
  const part = (suffix: string, shape: Shape, traits: Partial<WeightSpec>): WeightSpec => ({
    ...spec,
    form: undefined,
    flattened: undefined,
    initialiser: constantInit(0),
    role: 'fixed',
    parameters: 0,
    name: `${spec.name}.${suffix}`,
    shape,
    ...traits,
  });
  if (scheme.type === 'int8') {
    return [
      part('codes', [rows, columns], { dtype: 'uint8', parameters }),
      part('scale', [rows, 1], {}),
      part('zero', [rows, 1], { dtype: 'uint8' }),
    ];
  }
  return [
    part('codes', [(rows * columns) / scheme.blockSize], { dtype: 'uint8' }),
    part('centroids', [scheme.centroids, scheme.blockSize], { role: 'parameter', parameters }),
  ];
}

/** `read` gives a stored tensor by its suffix. Bytes arrive as int32. */
export function dequantize(
  spec: WeightSpec,
  scheme: QuantizationScheme,
  read: (suffix: string) => Tensor,
): Tensor {
  if (scheme.type === 'product') return fromRows(tf.gather(read('centroids'), read('codes')), spec);
  return fromRows(tf.mul(tf.cast(tf.sub(read('codes'), read('zero')), 'float32'), read('scale')), spec);
}
