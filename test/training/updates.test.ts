// Optimizers, clipping and EMA, against what PyTorch and fairseq computed.

import { describe, expect, test } from 'vitest';
import { mapValues } from '../../src/common/collections.ts';
import { firstNonFinite, floats, scalar, zeros } from '../../src/tensors/arrays.ts';
import { clipByNorm } from '../../src/training/optimizers/clipping.ts';
import { averaged, emaDecay } from '../../src/training/optimizers/ema.ts';
import { optimizers } from '../../src/training/optimizers/index.ts';
import { casesOf, compute, expectClose, floatsOf, RUNTIMES } from '../support/numbers.ts';

const TYPES = { SGD: 'sgd', Adam: 'adam', AdamW: 'adamw', RMSprop: 'rmsprop', adam: 'fairseqAdam' };

describe.each(RUNTIMES)('on %s', (runtime) => {
  test.each(casesOf('values/optimizers', /sgd|adam|rmsprop/))(
    '$name is matched',
    async ({ options, inputs, expected }) => {
      const { optimizer: name, weight_decay: weightDecay, ...rest } = options;
      const optimizer = optimizers.create(optimizers.choose({ type: TYPES[name], weightDecay, ...rest }));
      const program = ({ gradient, ...scalars }, { read }) => {
        const slots = Object.fromEntries(optimizer.slots.map((slot) => [slot, read(slot)]));
        const updated = optimizer.update({ weight: read('weight'), gradient, slots, scalars, decays: true });
        return { weight: updated.weight, ...updated.slots };
      };
      const weight = floatsOf(inputs.weights);
      let state = {
        weight,
        ...Object.fromEntries(optimizer.slots.map((slot) => [slot, zeros(weight.shape)])),
      };
      for (const [done, gradient] of inputs.grads.entries()) {
        const scalars = mapValues(optimizer.scalars(options.lr, done + 1), scalar);
        state = await compute(runtime, program, { gradient: floatsOf(gradient), ...scalars }, state);
        expectClose(state.weight, expected.weights[done], 2e-6);
      }
    },
  );

  test.each(casesOf('values/optimizers', /\/clip\//))(
    '$name is matched',
    async ({ options, inputs, expected }) => {
      const program = (gradients) => {
        const clipped = clipByNorm(gradients, options.max_norm);
        return { norm: clipped.norm, ...clipped.gradients };
      };
      const found = await compute(runtime, program, { ...inputs.grads.map(floatsOf) });
      const size = Math.min(1, expected.norm);
      expectClose(found.norm, expected.norm, 1e-6 * size);
      for (const [index, gradient] of expected.grads.entries())
        expectClose(found[index], gradient, 1e-6 * size);
    },
  );

  test.each(casesOf('values/optimizers', /\/ema\//))(
    '$name is matched',
    async ({ options, inputs, expected }) => {
      const ema = {
        decay: options.ema_decay,
        startUpdate: options.ema_start_update,
        every: options.ema_update_freq,
      };
      const program = ({ average, weight, decay }) => ({ average: averaged(average, weight, decay) });
      let average = floatsOf(inputs.weights);
      for (const [done, weight] of inputs.weights_after_update.entries()) {
        const decay = emaDecay(ema, done + 1);
        if (decay !== undefined)
          ({ average } = await compute(runtime, program, {
            average,
            weight: floatsOf(weight),
            decay: scalar(decay),
          }));
        expectClose(average, expected.ema[done], 1e-6);
      }
    },
  );
});

test('a weight that is not finite is found at any place, and the largest finite ones are not taken for it', () => {
  const finite = [3.4e38, -3.4e38, 1e-45, -0, 1, 2, 3];
  expect(firstNonFinite(floats([7], finite))).toBeUndefined();
  for (const bad of [Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY])
    for (const at of finite.keys()) expect(firstNonFinite(floats([7], finite.with(at, bad)))).toBe(bad);
});
