import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { describe, expect, test } from 'vitest';
import { asOnnx } from '../../src/models/checkpoints/export.ts';
import { fromPyTorch, toPyTorch } from '../../src/models/checkpoints/layout.ts';
import { decodeSafetensors } from '../../src/tensors/safetensors.ts';
import { clusters } from '../support/data.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { modelOf, networkFrom, predict, randomBatch, unevenWeights, ZOO } from '../support/networks.ts';
import { expectClose } from '../support/numbers.ts';

const ort = createRequire(import.meta.url)('onnxruntime-node');

/** Runs an ONNX file in plain ONNX Runtime, and compares it with the model at each batch size. */
async function expectSamePredictions(file, { network, weights }, { sizes = [1, 5], without } = {}) {
  const session = await ort.InferenceSession.create(file, { intraOpNumThreads: 1 });
  expect(session.inputMetadata.map(({ shape }) => shape[0])).toEqual(session.inputNames.map(() => 'batch'));
  for (const size of sizes) {
    const { [without]: _, ...batch } = randomBatch(network, size);
    const feeds = session.inputNames.map((name) => [
      name,
      new ort.Tensor(batch[name].dtype, batch[name].values, batch[name].shape),
    ]);
    const found = await session.run(Object.fromEntries(feeds));
    for (const [name, wanted] of Object.entries(await predict(network, weights, batch, 'reference'))) {
      expect(found[name].dims).toEqual(wanted.shape);
      expectClose(found[name].data, wanted, 1e-5, name);
    }
  }
  await session.release();
}

describe.each(Object.keys(ZOO))('%s', (name) => {
  const network = networkFrom(ZOO[name]);
  const weights = unevenWeights(network);

  test("gives pipe's predictions in plain ONNX Runtime, at any batch size", async () => {
    const { model } = asOnnx(network, weights, { length: 4 });
    expect(Buffer.from(model).includes('com.microsoft')).toBe(false);
    await expectSamePredictions(model, { network, weights });
  });

  test("comes back from PyTorch's layout as it was", () => {
    for (const spec of network.weights)
      expect(fromPyTorch(toPyTorch(weights[spec.name], spec), spec)).toEqual(weights[spec.name]);
  });
});

test('a model with several inputs can be exported for some of them', async () => {
  const network = networkFrom(ZOO['text, patches and frames']);
  const weights = unevenWeights(network);
  const { model, description } = asOnnx(network, weights, { length: 4, inputs: ['image', 'tokens'] });
  expect(Object.keys(JSON.parse(description).inputs).sort()).toEqual(['image', 'previous', 'tokens']);
  await expectSamePredictions(model, { network, weights }, { without: 'frames' });
});

test('a layer as wide as the batch of the trace is not taken for the batch', async () => {
  const network = networkFrom({ ...ZOO.mlp, arch: { type: 'mlp', hidden: [101, 206], norm: 'layerNorm' } });
  const weights = unevenWeights(network);
  await expectSamePredictions(asOnnx(network, weights, {}).model, { network, weights });
});

describe('the export node', () => {
  const files = clusters({ shape: [4, 4, 2] });
  const arch = {
    type: 'sequential',
    layers: [{ type: 'conv2d', filters: 4, kernel: 3 }, 'relu', 'flatten', 'dense'],
  };
  const exporting = (options) => ({ type: 'export', model: 'train', ...options });

  test('writes each format with a description beside it, and puts back what was deleted', async () => {
    const project = inProcessProject(files);
    const nodes = basics({
      net: { arch },
      train: { ema: 0.9 },
      onnx: exporting({ to: 'out/net.onnx' }),
      plain: exporting({ to: 'out/net.safetensors' }),
      folder: exporting({ format: 'safetensors', to: 'average', useEma: true }),
    });
    const report = await project.run(nodes);
    expect(readdirSync(project.path('out')).sort()).toEqual([
      'net.json',
      'net.onnx',
      'net.onnx.json',
      'net.safetensors',
    ]);
    expect(readFileSync(project.path('out/net.safetensors'))).toEqual(readFileSync(report.path('train@1')));
    expect(readFileSync(project.path('average/model.safetensors'))).toEqual(
      readFileSync(report.path('train@1', 'ema')),
    );
    expect(JSON.parse(project.read('out/net.onnx.json'))).toMatchObject({
      inputs: { image: { dtype: 'float32', shape: ['batch', 4, 4, 2], preprocessing: { kind: 'values' } } },
      outputs: { output: { shape: ['batch', 3], predicts: { names: ['0', '1', '2'] } } },
    });

    rmSync(project.path('out'), { recursive: true });
    expect((await project.run(nodes)).ran).toEqual([]);
    await expectSamePredictions(project.path('out/net.onnx'), modelOf(report, 'train@1'));
  });

  test("merges LoRA and unpacks quantized weights for PyTorch's layout, and keeps them small in ONNX", async () => {
    const project = inProcessProject(clusters({ shape: [8, 8, 2] }));
    const report = await project.run(
      basics({
        net: { arch, lora: 2 },
        train: { optimizer: { type: 'adam', lr: 0.05 } },
        small: { type: 'quantize', model: 'train' },
        torch: exporting({ model: 'small', layout: 'pytorch', to: 'torch.safetensors' }),
        back: { type: 'buildModel', weights: 'torch.safetensors' },
        full: exporting({ format: 'onnx' }),
        onnx: exporting({ model: 'small', format: 'onnx' }),
      }),
    );
    const { tensors } = decodeSafetensors(readFileSync(project.path('torch.safetensors')));
    expect(Object.entries(tensors).map(([name, { shape }]) => `${name} ${shape}`)).toEqual([
      'conv2d1.bias 4',
      'conv2d1.weight 4,2,3,3',
      'dense1.bias 3',
      'dense1.weight 3,256',
    ]);
    await expectSamePredictions(report.path('onnx', 'model'), modelOf(report, 'small'));
    await expectSamePredictions(report.path('onnx', 'model'), modelOf(report, 'back'));
    expect(report.metrics('onnx').bytes).toBeLessThan(report.metrics('full').bytes);
  });

  test.each([
    [{ format: 'onnx', to: 'net.safetensors' }, 'must end in .onnx'],
    [{ to: 'net.pt' }, 'must end in .safetensors'],
    [{ to: 'package.json' }, 'must end in .safetensors'],
    [{ to: 'net.onnx', layout: 'pytorch' }, 'does not apply to onnx'],
    [{ length: 5 }, 'does not apply to safetensors'],
    [{ format: 'onnx', length: 5 }, 'reads no text'],
    [{ format: 'onnx', inputs: 'tokens' }, 'has no input "tokens"'],
    [{ useEma: true }, 'keeps no EMA'],
  ])('refuses %j', async (options, message) => {
    expect(await inProcessProject(files).refusal(basics({ out: exporting(options) }))).toContain(message);
  });
});
