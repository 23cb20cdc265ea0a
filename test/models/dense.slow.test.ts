// Layers that enlarge, the U-Net, and the losses and metrics of masks, against test/fixtures/dense/make.py.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { resizedMask } from '../../src/data/modalities/masks.ts';
import { likeliestAt } from '../../src/evaluation/inference/masks.ts';
import { metrics } from '../../src/evaluation/metrics/index.ts';
import { fromPyTorch, toPyTorch } from '../../src/models/checkpoints/layout.ts';
import { layers } from '../../src/models/layers/index.ts';
import { takeRows } from '../../src/tensors/arrays.ts';
import { decodeSafetensors } from '../../src/tensors/safetensors.ts';
import { losses, sizeUnder } from '../../src/training/losses/index.ts';
import { masks, networkFrom, numbers } from '../support/networks.ts';
import { casesOf, compute, expectClose, floatsOf, intsOf } from '../support/numbers.ts';
import { FIXTURES } from '../support/project.ts';
import { RUNTIMES } from '../support/runtimes.ts';

const DECODER = [
  { type: 'conv2d', filters: 3, kernel: 3, dilation: 2 },
  { type: 'avgPool', size: 3, stride: 1, padding: 1 },
  { type: 'conv2d', filters: 2, kernel: 2, stride: 2, padding: 1, dilation: 3 },
  { type: 'maxPool', padding: 1 },
  { type: 'flatten' },
  { type: 'dense', units: 12 },
  { type: 'layerNorm' },
  { type: 'leakyRelu', slope: 0.2 },
  { type: 'reshape', shape: [3, 2, 2] },
  { type: 'conv2dTranspose', filters: 3, kernel: 3, stride: 2, padding: 1, outputPadding: 1 },
  { type: 'upsample', size: [5, 7] },
  { type: 'conv2dTranspose', filters: 2, kernel: 4, stride: 2, padding: 3 },
  { type: 'upsample', mode: 'bilinear' },
  { type: 'upsample', size: [3, 4], mode: 'bilinear', alignCorners: true },
  { type: 'upsample' },
  { type: 'tanh' },
];
const ARCHS = {
  decoder: { type: 'sequential', layers: DECODER.map((layer, at) => ({ ...layer, name: `${at}` })) },
  'unet-transposed': { type: 'unet', widths: [2, 4, 8], outputs: 3 },
  'unet-bilinear': { type: 'unet', widths: [2, 4, 8], outputs: 3, upsample: 'bilinear' },
};
const inputs = { image: numbers(7, 6, 2) };

describe.each(casesOf('dense/models'))('$name', ({ name, image, output }) => {
  const network = networkFrom({ arch: ARCHS[name], inputs });
  const { tensors } = decodeSafetensors(readFileSync(join(FIXTURES, `dense/${name}.safetensors`)));
  const parameters = network.weights.filter(({ role }) => role === 'parameter');

  function program(batch, effects) {
    const live = new Set(network.weights.map((spec) => spec.name));
    const forward = () => network.body.forward(batch, network.pass(effects, { training: true, live }));
    const read = Object.fromEntries(parameters.map((spec) => [spec.name, effects.read(spec.name)]));
    const { gradients } = valueAndGradients(() => tf.div(tf.mean(tf.square(forward())), 2), read);
    return { output: forward(), ...gradients };
  }

  test.each(RUNTIMES.filter((each) => each !== 'reference'))(
    "has PyTorch's outputs and gradients on %s, with its weights",
    async (runtime) => {
      const weights = network.weights.map((spec) => [spec.name, fromPyTorch(tensors[spec.name], spec)]);
      const found = await compute(runtime, program, { image: floatsOf(image) }, Object.fromEntries(weights));
      expect(found.output.shape).toEqual([2, ...network.body.shape]);
      expectClose(found.output, output);
      for (const spec of parameters) {
        const [ours, theirs] = [toPyTorch(found[spec.name], spec), tensors[`grad ${spec.name}`]];
        expect(ours.shape).toEqual(theirs.shape);
        expectClose(ours, theirs, 1e-5, spec.name);
      }
    },
  );
});

test.each([
  [{ type: 'reshape', shape: [5, 5] }, 'gets 84 numbers, of shape [7, 6, 2], and [5, 5] holds 25'],
  [{ type: 'conv2d', kernel: 3 }, 'needs `filters`'],
  [{ type: 'conv2d', filters: 1, kernel: 3, dilation: 4, padding: 0 }, 'has a window of 9'],
  [{ type: 'conv2dTranspose', filters: 1, kernel: 1, padding: 3 }, 'leaves nothing'],
  [{ type: 'conv2dTranspose', filters: 1, kernel: 1, outputPadding: 1 }, 'less than `stride`'],
  [{ type: 'upsample', scale: 2, size: [3, 3] }, 'not both'],
  [{ type: 'upsample', alignCorners: true }, 'needs `mode: bilinear`'],
  [{ type: 'maxPool', padding: 2 }, 'at most half'],
])('%j is refused', (layer, message) => {
  expect(() => networkFrom({ arch: { type: 'sequential', layers: [layer] }, inputs })).toThrow(message);
});

test('a U-Net with too many levels is refused, and a new option at its default is in no key', () => {
  expect(() => networkFrom({ arch: { type: 'unet' }, inputs })).toThrow('at least 16 pixels a side');
  expect(layers.choose({ type: 'conv2d', filters: 1, kernel: 3, dilation: 1 }).dilation).toBeUndefined();
  expect(layers.choose({ type: 'avgPool', padding: 0 }).padding).toBeUndefined();
});

test.each(casesOf('dense/losses'))("the loss $name of masks is PyTorch's or MONAI's", async (wanted) => {
  const [loss, column] = [losses.create(losses.choose(JSON.parse(wanted.name))), masks(4, 3, 3)];
  const batch = { output: floatsOf(wanted.output), targets: intsOf(wanted.targets) };
  const program = ({ output, targets }) => {
    const mean = () => tf.div(loss.sum(output, targets, { column }), sizeUnder(loss, batch, column));
    const { value, gradients } = valueAndGradients(mean, { output });
    return { value, ...gradients };
  };
  const found = await compute(RUNTIMES[0], program, batch);
  expectClose(found.value, wanted.mean);
  expectClose(found.output, wanted.grad, 1e-6);
});

test.each([[[[0, 1, 2, 3, 4]]], [[[0], [1], [4, 2], [3]]]])(
  "mean IoU and accuracy are scikit-learn's, in the batches %j",
  (batches) => {
    const [wanted] = casesOf('dense/metrics');
    const [output, targets] = [floatsOf(wanted.scores), intsOf(wanted.targets)];
    function measured(choice) {
      const meter = metrics.create(metrics.choose(choice)).start(masks(6, 4, 3));
      for (const rows of batches)
        meter.add({ output: takeRows(output, rows), targets: takeRows(targets, rows) });
      return meter.result();
    }
    const { metrics: all, files } = measured('meanIoU');
    expectClose(all.meanIoU, wanted.meanIoU, 1e-7);
    const { f: empty, ...each } = JSON.parse(files['iou.json']);
    expectClose(Object.values(each), wanted.each, 1e-7);
    expect(empty).toBeNull();
    expectClose(measured({ type: 'meanIoU', without: 'a' }).metrics.meanIoU, wanted.withoutFirst, 1e-7);
    expectClose(measured('accuracy').metrics.accuracy, wanted.accuracy, 1e-7);
  },
);

test.each(casesOf('dense/resizing'))(
  'to $name, a mask is resized as by Pillow, and scores as by PyTorch',
  ({ size, mask, resized, scores, likeliest }) => {
    expect(resizedMask(intsOf(mask), size)).toEqual(intsOf(resized));
    const { values, shape } = floatsOf(scores);
    expect(likeliestAt(values, shape, size)).toEqual(intsOf(likeliest));
  },
);
