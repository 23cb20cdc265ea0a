// Peak memory while 0.4 GB and 4 GB of pictures are loaded and trained on. It reads /proc, so it needs Linux, and 9 GB of disk.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { writePictures } from './pictures.js';
import { inScratch, PIPE, printTable } from './tools.js';

const GIGABYTES = [0.4, 4];
const PICTURE = [64, 64, 3];
const PICTURE_BYTES = PICTURE.reduce((a, b) => a * b);

const PIPELINE = `
nodes:
  data: {type: loadData, format: npy, splits: {train: {inputs: x.npy, targets: y.npy}}, holdout: {valid: 0.05}}
  net:
    type: buildModel
    data: data
    arch: {type: sequential, layers: [{type: avgPool, size: 4}, flatten, {type: dense, units: 32}, relu, dense]}
  train: {type: trainEpoch, model: net, data: data, epochs: 1, batchSize: 128, optimizer: {type: adam, lr: 1e-3}}
  valid: {type: validate, model: train, data: data}
`;

/** Notes the highest resident memory, in kB, that a process and each of its descendants has had. */
function notePeaks(pid, peaks) {
  try {
    const peak = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
    if (peak) peaks.set(pid, Number(peak[1]));
    for (const child of readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [])
      notePeaks(child, peaks);
  } catch (error) {
    if (!['ENOENT', 'ESRCH'].includes(error.code)) throw error;
  }
}

async function measure(folder, gigabytes) {
  const count = Math.ceil((gigabytes * 1e9) / PICTURE_BYTES / 1000) * 1000;
  writePictures(folder, count, PICTURE);
  writeFileSync(join(folder, 'pipeline.yaml'), PIPELINE);
  const words = [...PIPE.slice(1), 'run', 'pipeline.yaml', '--store', 'store', '--json'];
  const child = spawn(PIPE[0], words, { cwd: folder });
  const [printed, errors, peaks] = [child.stdout.toArray(), child.stderr.toArray(), new Map()];
  const watch = setInterval(() => notePeaks(child.pid, peaks), 20);
  const [status] = await once(child, 'close');
  clearInterval(watch);
  if (status !== 0) throw new Error(`pipe failed: ${(await errors).join('')}`);
  if (peaks.size < 2) throw new Error("The worker's memory could not be read from /proc.");
  const { steps } = JSON.parse((await printed).join(''));
  const secondsOf = (node) => steps.find((step) => step.node === node).seconds;
  return {
    'decoded data (GB)': (count * PICTURE_BYTES) / 1e9,
    pictures: count,
    'load (s)': secondsOf('data'),
    'epoch (s)': secondsOf('train'),
    'peak memory (MB)': Math.round(([...peaks.values()].reduce((a, b) => a + b) * 1024) / 1e6),
  };
}

export async function data(sizes = GIGABYTES) {
  const rows = [];
  for (const gigabytes of sizes) rows.push(await inScratch((folder) => measure(folder, gigabytes)));
  printTable(
    "Loading, one shuffled epoch and a validation. Memory is the sum of each of pipe's processes' own peak",
    rows,
  );
}
