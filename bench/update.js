// One update (forward, backward, Adam) in pipe and in PyTorch, from the same weights and batches, in alternation.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { condaProgram, inScratch, median, printTable, ROOT, timed } from './tools.js';

const UPDATES = { mlp: 600, cnn: 100 };
const WARM_UP = 20;
const ROUNDS = 5;

export async function update() {
  const python = condaProgram('torch', ['pytorch-cpu', 'numpy', 'safetensors'], 'python');
  const script = join(ROOT, 'node_modules/.cache/pipe-bench.mjs');
  const entry = join(ROOT, 'bench/update-pipe.js');
  // The bundle lies outside the package, so it cannot find pipe-ml by name.
  const define = { 'import.meta.url': JSON.stringify(entry) };
  await build({
    entryPoints: [entry],
    outfile: script,
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    define,
  });

  const threads = availableParallelism();
  let version;
  const rows = await inScratch((folder) =>
    Object.entries(UPDATES).map(([workload, updates]) => {
      const words = [workload, threads, updates, join(folder, 'start.safetensors')].map(String);
      const measure = (...command) => JSON.parse(timed([...command, ...words], ROOT).stdout);
      const rounds = Array.from({ length: ROUNDS }, () => [
        measure(process.execPath, script),
        measure(python, 'bench/update_torch.py'),
      ]);
      const [pipe, torch] = [0, 1].map((side) =>
        median(rounds.map((round) => median(round[side].milliseconds.slice(WARM_UP)))),
      );
      const [ours, theirs] = rounds[0].map(({ losses }) => losses[WARM_UP]);
      if (!(Math.abs(ours - theirs) < 1e-3))
        throw new Error(`The ${workload} losses differ: ${ours} in pipe, ${theirs} in PyTorch.`);
      version = rounds[0][1].version;
      return { workload, 'pipe, ms': pipe, 'PyTorch, ms': torch, 'pipe / PyTorch': pipe / torch };
    }),
  );
  printTable(
    `One update on ${threads} threads, against PyTorch ${version} with fused Adam and channels-last`,
    rows,
  );
}
