// Losses and their gradients, against PyTorch's, fairseq's, UnIVAL's and Classy Vision's.
import { describe, expect, test } from 'vitest';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { scalar } from '../../src/tensors/arrays.ts';
import { losses } from '../../src/training/losses/index.ts';
import { keptCount, regularisedSum } from '../../src/training/losses/regularisers.ts';
import { classes, numbers, text } from '../support/networks.ts';
import { casesOf, compute, expectClose, floatsOf, intsOf, RUNTIMES } from '../support/numbers.ts';

const lossNamed = (choice) => losses.create(losses.choose(choice));
const asFairseq = (epsilon) => ({
  type: 'crossEntropy',
  ...(epsilon && { labelSmoothing: epsilon, smoothOver: 'others' }),
});

describe.each(RUNTIMES)('on %s', (runtime) => {
  /** The sum that `summed` gives, divided by `size`, and its gradient. */
  function differentiate(summed, inputs, size = 1) {
    const program = (given) => {
      const { value, gradients } = valueAndGradients(() => tf.div(summed(given), size), {
        output: given.output,
      });
      return { loss: value, grad: gradients.output };
    };
    return compute(runtime, program, inputs);
  }

  test.each(casesOf('values/losses', /^(torch|fairseq|classy)/))(
    '$name is matched',
    async ({ name, options, inputs, expected }) => {
      const loss = lossNamed(
        name.startsWith('fairseq')
          ? asFairseq(options.epsilon)
          : {
              type: 'crossEntropy',
              labelSmoothing: options.label_smoothing,
              normalizeTargets: options.normalize_targets,
            },
      );
      // pipe's padding is token 0. So the ignored class changes places with that, or else an unused class does.
      const ignored = options.ignore_index;
      const isPadded = inputs.targets.includes(ignored);
      const spare =
        ignored >= 0 ? ignored : inputs.logits[0].findIndex((_, label) => !inputs.targets.includes(label));
      const swap = (label) => (isPadded ? ({ 0: spare, [spare]: 0 }[label] ?? label) : label);
      const swapped = (rows) => rows.map((row) => row.map((_, label) => row[swap(label)]));
      const targets = name.includes('soft')
        ? floatsOf(inputs.targets)
        : intsOf(inputs.targets.map((label) => (label === ignored ? 0 : swap(label))));
      const size =
        options.reduction === 'sum' ? 1 : inputs.targets.filter((label) => label !== ignored).length;

      const summed = (given) =>
        loss.sum(given.output, given.targets, { column: isPadded ? text(6) : undefined, views: 1 });
      const found = await differentiate(summed, { output: floatsOf(swapped(inputs.logits)), targets }, size);
      expectClose(found.loss, expected.loss, 1e-6);
      expectClose(found.grad, swapped(expected.grad), 1e-6);
    },
  );

  test.each(casesOf('values/losses', /^(torch|fairseq)(?!.*soft)/))(
    "$name is matched with a tokenizer's own ids",
    async ({ name, options, inputs, expected }) => {
      const smoothed = { type: 'crossEntropy', labelSmoothing: options.label_smoothing };
      const loss = lossNamed(name.startsWith('fairseq') ? asFairseq(options.epsilon) : smoothed);
      const labels = inputs.targets.map((label) => (label === options.ignore_index ? -1 : label));
      const size = options.reduction === 'sum' ? 1 : labels.filter((label) => label >= 0).length;
      const column = { ...text(0), own: { size: inputs.logits[0].length } };
      const summed = (given) => loss.sum(given.output, given.targets, { column, views: 1 });
      const found = await differentiate(
        summed,
        { output: floatsOf(inputs.logits), targets: intsOf(labels) },
        size,
      );
      expectClose(found.loss, expected.loss, 1e-6);
      expectClose(found.grad, expected.grad, 1e-6);
    },
  );

  function regularised(regularisers, loss, logits, labels, column) {
    const kept = keptCount(regularisers, labels.filter((label) => !column || label > 0).length, 1);
    const summed = ({ output, ...batch }) =>
      regularisedSum(regularisers, loss.rows(output, batch.targets, { column }), output, { column, batch });
    const inputs = { output: floatsOf(logits), targets: intsOf(labels), kept: scalar(kept) };
    return differentiate(summed, inputs).then((found) => ({ ...found, kept }));
  }

  test.each(casesOf('values/losses', /^unival/))(
    '$name is matched',
    async ({ options, inputs, expected }) => {
      const dropWorst = options.drop_worst_ratio && {
        ratio: options.drop_worst_ratio,
        afterUpdate: options.drop_worst_after,
      };
      const loss = lossNamed(asFairseq(options.epsilon));
      const found = await regularised(
        { dropWorst, rDrop: options.reg_alpha },
        loss,
        inputs.logits,
        inputs.targets,
      );
      expect(found.kept).toBe(expected.ntokens);
      expectClose(found.loss, expected.loss, 1e-6);
      expectClose(found.grad, expected.grad, 1e-6);
    },
  );

  test('R-Drop and dropWorst count no padding', async () => {
    const [{ inputs }] = casesOf('values/losses', /rdrop/);
    const [both, loss] = [
      { rDrop: 0.5, dropWorst: { ratio: 0.3, afterUpdate: 0 } },
      lossNamed('crossEntropy'),
    ];
    const padded = inputs.logits.toSpliced(3, 0, [9, 0, 0, 0]).concat([[0, 9, 0, 0]]);
    const bare = await regularised(both, loss, inputs.logits, [1, 2, 3, 1, 2, 3], text(4));
    const found = await regularised(both, loss, padded, [1, 2, 3, 0, 1, 2, 3, 0], text(4));
    expect([bare.kept, found.kept]).toEqual([4, 4]);
    expectClose(found.loss, bare.loss);
  });

  test.each(casesOf('torch/losses'))(
    "$name is PyTorch's",
    async ({ name, loss, views, output, targets, mean, grad }) => {
      const hasLabels = name.startsWith('binary/one');
      const context = { column: hasLabels ? classes(2) : numbers(3), views };
      const inputs = {
        output: floatsOf(output),
        ...(targets && { targets: (hasLabels ? intsOf : floatsOf)(targets) }),
      };
      const found = await differentiate(
        (given) => lossNamed(loss).sum(given.output, given.targets, context),
        inputs,
        output.length,
      );
      expectClose(found.loss, mean, 1e-6);
      expectClose(found.grad, grad, 1e-6);
    },
  );

  test('cross entropy is exact for a row of logits far below another', async () => {
    const inputs = {
      output: floatsOf([
        [200, 200],
        [-200, -200],
      ]),
      targets: intsOf([0, 1]),
    };
    const found = await differentiate(
      (given) => lossNamed('crossEntropy').sum(given.output, given.targets, {}),
      inputs,
    );
    expectClose(found.loss, 2 * Math.LN2);
  });
});
