// PIPE_TEST_PYTHON names a Python that has torchvision, safetensors and onnxruntime.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { floats } from '../../src/tensors/arrays.ts';
import { inProcessProject } from '../support/in-process.ts';
import { modelOf, predict } from '../support/networks.ts';
import { launch } from '../support/project.ts';

const PYTHON = process.env.PIPE_TEST_PYTHON;
const SHAPE = [3, 64, 56, 3];

const largestGap = (ours, theirs) =>
  Math.max(...theirs.flat().map((value, at) => Math.abs(value - ours[at])));

describe.skipIf(!PYTHON)(PYTHON ? 'torchvision' : 'torchvision (skipped: set PIPE_TEST_PYTHON)', () => {
  test.each([18, 50])(
    "'s ResNet-%i loads as it is, gives its logits, and goes back out after training",
    async (depth) => {
      const project = inProcessProject({});
      const python = async (command) => {
        const words = [join(import.meta.dirname, 'peer.py'), command, `${depth}`];
        const { status, stdout, stderr } = await launch(PYTHON, words, { cwd: project.folder }).done;
        expect(status, stderr).toBe(0);
        return stdout;
      };
      await python('save');
      const report = await project.run({
        data: { type: 'loadData', format: 'npy', splits: { train: { inputs: 'x.npy', targets: 'y.npy' } } },
        net: {
          type: 'buildModel',
          data: 'data',
          arch: { type: 'resnet', depth },
          weights: 'resnet.safetensors',
          normalize: 'imagenet',
        },
        valid: { type: 'validate', model: 'net', data: 'data', split: 'train', metrics: 'mae' },
        top: { type: 'freeze', model: 'net', rules: [{ freeze: '*' }, { unfreeze: 'layer4.1.bn*' }] },
        train: { type: 'trainEpoch', model: 'net', data: 'data', freeze: 'top', epochs: 1, batchSize: 3 },
        onnx: { type: 'export', model: 'train', to: 'out/resnet.onnx' },
        torch: { type: 'export', model: 'train', layout: 'pytorch', to: 'out/torch.safetensors' },
      });
      const theirs = JSON.parse(await python('load'));

      const pixels = readFileSync(project.path('x.npy')).subarray(-SHAPE.reduce((a, b) => a * b));
      const logitsOf = async (id) => {
        const { network, weights } = modelOf(report, id);
        const image = floats(
          SHAPE,
          Float32Array.from(pixels, (byte) => byte / 255),
        );
        return (await predict(network, weights, { image })).output.values;
      };
      const [loaded, trained] = [await logitsOf('net'), await logitsOf('train@1')];
      expect(largestGap(loaded, theirs.saved)).toBeLessThan(1e-4);
      expect(report.metrics('valid').mae).toBeLessThan(1e-5);
      expect(largestGap(trained, theirs.saved)).toBeGreaterThan(1e-3);
      expect(largestGap(trained, theirs.torch)).toBeLessThan(1e-4);
      expect(largestGap(trained, theirs.onnx)).toBeLessThan(1e-4);
    },
  );
});
