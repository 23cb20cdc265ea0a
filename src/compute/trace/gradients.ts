import { type Tensor, type Tensors, tf } from '../tf.ts';
import { untraceable } from './refusals.ts';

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

/** For a gradient that is written by hand from values which are not its inputs. Its own gradient would miss those. */
export function checkFirstDerivative(): void {
  if (tf.engine().state.gradientDepth === 0) return;
  throw untraceable(
    'This takes the gradient of a gradient, which normalisation layers, pretrained models and `replicas` do not have.',
  );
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
    function gradFunc(dy: Tensor, kept: Tensor[]): Tensor {
      if (saved.some((each) => each !== input)) checkFirstDerivative();
      return backward(dy, kept);
    }
    return { value, gradFunc };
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

let standIn: ((x: Tensor) => Tensor) | undefined;

/** While `work` is traced, `stopGradient` gives a stand-in. So its graph holds only what a gradient can reach. */
export function withoutStopped<T>(standInFor: (x: Tensor) => Tensor, work: () => T): T {
  standIn = standInFor;
  try {
    return work();
  } finally {
    standIn = undefined;
  }
}

/** `x` as a constant: no gradient flows back through it. */
export function stopGradient(x: Tensor): Tensor {
  if (standIn) return standIn(x);
  return tf.customGrad(() => ({ value: tf.clone(x), gradFunc: () => [] }))();
}
