// One update (forward, backward, Adam) in pipe and in PyTorch, from the same weights and batches, in alternation.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { inScratch, median, printTable, ROOT, runtimes, timed, torchPython } from './tools.js';

const UPDATES = { mlp: 600, cnn: 100, transformer: 60, resnet: 40 };
const WARM_UP = 15;
const ROUNDS = 3;
const TORCH_WAYS = ['eager', 'fused', 'compiled'];
/** Rounding differences grow with every update, so the losses are compared early. */
const COMPARED = { update: 10, tolerance: 1e-3 };

async function bundle() {
  const outfile = join(ROOT, 'node_modules/.cache/pipe-bench.mjs');
  const entry = join(ROOT, 'bench/update-pipe.js');
  // The bundle lies outside the package, so it cannot find pipe-ml by name.
  const define = { 'import.meta.url': JSON.stringify(entry) };
  await build({
    entryPoints: [entry],
    outfile,
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    define,
  });
  return outfile;
}

/** Each contender's median milliseconds, and its peak memory. */
function compete(contenders, workload, folder) {
  const words = [workload, availableParallelism(), UPDATES[workload], join(folder, 'start.safetensors')].map(
    String,
  );
  const rounds = Array.from({ length: ROUNDS }, () =>
    contenders.map(({ name, command, variables }) =>
      JSON.parse(timed([...command, name, ...words], ROOT, variables).stdout),
    ),
  );
  const losses = rounds[0].map((result) => result.losses[COMPARED.update]);
  if (!(Math.max(...losses) - Math.min(...losses) < COMPARED.tolerance))
    throw new Error(`The ${workload} losses differ: ${losses.join(', ')}.`);
  return contenders.map(({ name }, at) => ({
    name,
    milliseconds: median(rounds.map((round) => median(round[at].milliseconds.slice(WARM_UP)))),
    megabytes: Math.round(Math.max(...rounds.map((round) => round[at].megabytes))),
  }));
}

const geometricMean = (values) =>
  values.reduce((product, value) => product * value, 1) ** (1 / values.length);

export async function update() {
  const script = await bundle();
  const ours = runtimes().map((runtime) => ({ ...runtime, command: [process.execPath, script] }));
  const theirs = TORCH_WAYS.map((name) => ({ name, command: [torchPython(), 'bench/update_torch.py'] }));
  const results = await inScratch((folder) =>
    Object.keys(UPDATES).map((workload) => compete([...ours, ...theirs], workload, folder)),
  );

  const rowsOf = (cell) =>
    Object.keys(UPDATES).map((workload, at) => ({
      workload,
      ...Object.fromEntries(results[at].map((each) => [each.name, cell(each, results[at])])),
    }));
  const version = timed([torchPython(), '-c', 'import torch; print(torch.__version__)']).stdout.trim();
  printTable(
    `Milliseconds an update. The last three are PyTorch ${version}`,
    rowsOf(({ milliseconds }) => milliseconds),
  );
  printTable(
    'Peak memory, MB',
    rowsOf(({ megabytes }) => megabytes),
  );

  const ratios = results.map((all) => {
    const best = Math.min(...all.slice(ours.length).map(({ milliseconds }) => milliseconds));
    const each = all.slice(0, ours.length).map(({ name, milliseconds }) => [name, best / milliseconds]);
    return { ...Object.fromEntries(each), 'the better': Math.max(...each.map(([, ratio]) => ratio)) };
  });
  const means = Object.keys(ratios[0]).map((name) => [name, geometricMean(ratios.map((row) => row[name]))]);
  printTable("Updates a second, as a ratio to PyTorch's best", [
    ...Object.keys(UPDATES).map((workload, at) => ({ workload, ...ratios[at] })),
    { workload: 'geometric mean', ...Object.fromEntries(means) },
  ]);
}
