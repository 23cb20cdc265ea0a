// `npm run bench` runs them all, and `npm run bench -- update graph` only those. docs/performance.md has the method.
import { availableParallelism, cpus } from 'node:os';
import { data } from './data.js';
import { epochs } from './epochs.js';
import { frozen } from './frozen.js';
import { graph } from './graph.js';
import { heads } from './heads.js';
import { large } from './large.js';
import { memory } from './memory.js';
import { pretrained } from './pretrained.js';
import { real } from './real.js';
import { replicas } from './replicas.js';
import { report } from './report.js';
import { files, steps } from './scale.js';
import { state } from './state.js';
import { sweep } from './sweep.js';
import { tables } from './tables.js';
import { update } from './update.js';
import { whole } from './whole.js';

const BENCHMARKS = {
  update,
  real,
  epochs,
  whole,
  pretrained,
  graph,
  steps,
  files,
  sweep,
  report,
  frozen,
  heads,
  state,
  memory,
  large,
  data,
  tables,
  replicas,
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS);
console.log(`${cpus()[0].model}, ${availableParallelism()} cores, Node ${process.version}`);
for (const name of chosen) {
  try {
    if (!BENCHMARKS[name])
      throw new Error(`There is no such benchmark. Choose from: ${Object.keys(BENCHMARKS).join(', ')}.`);
    await BENCHMARKS[name]();
  } catch (error) {
    console.error(`\n${name}: ${error.message}`);
    process.exitCode = 1;
  }
}
