// Times pipe's update on one workload, and writes the weights and the batches for PyTorch to start from.
import { writeFileSync } from 'node:fs';
import { range } from '../src/common/collections.ts';
import { randomStream } from '../src/common/random.ts';
import { loadRuntime } from '../src/compute/runtimes/index.ts';
import { architectures } from '../src/models/architectures/index.ts';
import { networkOf } from '../src/models/network.ts';
import { freshWeight } from '../src/models/weights.ts';
import { floats, ints, sizeOf } from '../src/tensors/arrays.ts';
import { encodeSafetensors } from '../src/tensors/safetensors.ts';
import { unfrozenIn } from '../src/training/freezing.ts';
import { losses } from '../src/training/losses/index.ts';
import { optimizers } from '../src/training/optimizers/index.ts';
import { createTrainer } from '../src/training/trainer.ts';

const BATCHES = 16;
const random = randomStream('bench');
const draw = (shape, value) => Array.from({ length: sizeOf(shape) }, value);

function classifier(arch, port, [batch, ...shape]) {
  return {
    arch,
    inputs: { [port]: { kind: 'values', shape } },
    targets: { kind: 'classes', names: [...'0123456789'] },
    nextBatch: () => ({
      [port]: floats([batch, ...shape], draw([batch, ...shape], random)),
      targets: ints(
        [batch],
        draw([batch], () => 10 * random()),
      ),
    }),
  };
}

function languageModel(arch, tokens, shape) {
  // From 1 up, since 0 is padding.
  const text = () =>
    ints(
      shape,
      draw(shape, () => 1 + (tokens - 1) * random()),
    );
  return {
    arch,
    inputs: {},
    targets: { kind: 'text', vocabulary: range(tokens).map(String), separator: '' },
    nextBatch: () => ({ previous: text(), targets: text() }),
  };
}

const sequential = (...layers) => ({ type: 'sequential', layers: layers.flat() });
const convolution = (filters) => [{ type: 'conv2d', filters, kernel: 3, padding: 0 }, 'relu', 'maxPool'];
const hidden = (units) => [{ type: 'dense', units }, 'relu'];

const WORKLOADS = {
  mlp: classifier(sequential(hidden(256), hidden(256), 'dense'), 'vector', [128, 784]),
  cnn: classifier(
    sequential(convolution(32), convolution(64), 'flatten', hidden(128), 'dense'),
    'image',
    [64, 28, 28, 1],
  ),
  transformer: languageModel({ type: 'transformer', layers: 4, width: 128, maxLength: 64 }, 65, [12, 64]),
  resnet: classifier({ type: 'resnet', depth: 8 }, 'image', [64, 32, 32, 3]),
};

const [runtimeName, workload, threads, updates, file] = process.argv.slice(2);
const { arch, nextBatch, ...columns } = WORKLOADS[workload];
const network = networkOf({ arch: architectures.choose(arch), ...columns });
const weights = Object.fromEntries(network.weights.map((spec) => [spec.name, freshWeight(spec, 1)]));
const batches = range(BATCHES).map(nextBatch);
const named = batches.flatMap(({ targets, ...inputs }, index) => [
  [`x${index}`, Object.values(inputs)[0]],
  [`y${index}`, targets],
]);
writeFileSync(file, encodeSafetensors({ ...weights, ...Object.fromEntries(named) }));

const normalize = columns.targets.kind === 'text' ? 'tokens' : 'samples';
const spec = {
  ...unfrozenIn([], network.weights, 1),
  tasks: [{ output: 'output', loss: losses.choose('crossEntropy'), views: 1, normalize }],
  span: { accumulate: 1 },
  optimizer: optimizers.choose('adam'),
  undecayed: [],
};
const runtime = await loadRuntime(runtimeName, Number(threads), console.error, true);
const trainer = createTrainer(runtime, { model: network }, spec, { weights, optimizer: {} });
const results = { milliseconds: [], losses: [] };
for (const update of range(Number(updates))) {
  const microBatch = { task: 0, batch: batches[update % BATCHES], random: [] };
  const start = performance.now();
  const { loss, size } = await trainer.update([microBatch], 1e-3, update);
  results.milliseconds.push(performance.now() - start);
  results.losses.push(loss / size);
}
console.log(JSON.stringify({ ...results, megabytes: process.resourceUsage().maxRSS / 1024 }));
