import { type Tensor, type Tensors, tf } from '../tf.ts';

/** The value of `compute`, and the gradient of `scale` times it. A weight that it does not use gets zeros. */
export function valueAndGradients(
  compute: () => Tensor,
  weights: Tensors,
  scale?: Tensor,
): { value: Tensor; gradients: Tensors } {
  const tensors = Object.values(weights);
  if (tensors.length === 0) return { value: compute(), gradients: {} };
  const { value, grads } = tf.engine().gradients(compute, tensors, scale, true);
  const entries = Object.keys(weights).map((name, index) => [
    name,
    grads[index] ?? tf.zerosLike(tensors[index]),
  ]);
  return { value, gradients: Object.fromEntries(entries) };
}

/** `forward(x)`, with a gradient written by hand. `backward` gets back what `forward` saved. */
export function withGradient(
  x: Tensor,
  forward: (x: Tensor) => { value: Tensor; saved: Tensor[] },
  backward: (dy: Tensor, saved: Tensor[]) => Tensor,
): Tensor {
  return tf.customGrad((input, save) => {
    const { value, saved } = forward(input as Tensor);
    (save as (tensors: Tensor[]) => void)(saved);
    return { value, gradFunc: backward };
  })(x);
}

/** `change(x)` on the way forward, and plain `x` for the gradient. */
export function straightThrough(x: Tensor, change: (x: Tensor) => Tensor): Tensor {
  return withGradient(
    x,
    (input) => ({ value: change(input), saved: [] }),
    (dy) => dy,
  );
}
