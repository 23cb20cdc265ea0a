// Times pipe's update on one workload, and writes the weights and the batch for PyTorch to start from.
import { writeFileSync } from 'node:fs';
import { randomStream } from '../src/common/random.ts';
import { floats, ints, sizeOf } from '../src/compute/arrays.ts';
import { loadRuntime } from '../src/compute/runtimes/index.ts';
import { encodeSafetensors } from '../src/compute/safetensors.ts';
import { architectures } from '../src/models/architectures/index.ts';
import { freshWeight, networkOf } from '../src/models/network.ts';
import { inForce } from '../src/training/freezing.ts';
import { losses } from '../src/training/losses.ts';
import { optimizers } from '../src/training/optimizers.ts';
import { createTrainer } from '../src/training/trainer.ts';

const convolution = (filters) => [{ type: 'conv2d', filters, kernel: 3, padding: 0 }, 'relu', 'maxPool'];
const hidden = (units) => [{ type: 'dense', units }, 'relu'];

const WORKLOADS = {
  mlp: { batch: 128, port: 'vector', shape: [784], layers: [...hidden(256), ...hidden(256), 'dense'] },
  cnn: {
    batch: 64,
    port: 'image',
    shape: [28, 28, 1],
    layers: [...convolution(32), ...convolution(64), 'flatten', ...hidden(128), 'dense'],
  },
};
const BATCHES = 16;

const [workload, threads, updates, file] = process.argv.slice(2);
const { batch, port, shape, layers } = WORKLOADS[workload];
const network = networkOf({
  arch: architectures.choose({ type: 'sequential', layers }),
  inputs: { [port]: { kind: 'values', shape } },
  targets: { kind: 'classes', names: [...'0123456789'] },
});
const weights = Object.fromEntries(network.weights.map((spec) => [spec.name, freshWeight(spec, 1)]));
const random = randomStream('bench');
const batches = Array.from({ length: BATCHES }, () => ({
  [port]: floats([batch, ...shape], Array.from({ length: batch * sizeOf(shape) }, random)),
  targets: ints(
    [batch],
    Array.from({ length: batch }, () => 10 * random()),
  ),
}));
const named = batches.flatMap((each, index) => [
  [`x${index}`, each[port]],
  [`y${index}`, each.targets],
]);
writeFileSync(file, encodeSafetensors({ ...weights, ...Object.fromEntries(named) }));

const recipe = {
  ...inForce([], network.weights, 1),
  lessons: [{ output: 'output', loss: losses.choose('crossEntropy'), views: 1, normalize: 'samples' }],
  span: { accumulate: 1 },
  optimizer: optimizers.choose('adam'),
  undecayed: [],
};
const runtime = await loadRuntime('onnx', Number(threads), console.error);
const trainer = createTrainer(runtime, network, recipe, { weights, optimizer: {} });
const results = { milliseconds: [], losses: [] };
for (let update = 0; update < Number(updates); update++) {
  const start = performance.now();
  const { loss, size } = await trainer.update(
    [{ lesson: 0, batch: batches[update % BATCHES], random: [] }],
    1e-3,
    update,
  );
  results.milliseconds.push(performance.now() - start);
  results.losses.push(loss / size);
}
console.log(JSON.stringify(results));
