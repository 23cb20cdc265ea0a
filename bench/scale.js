// How time and memory grow with the number of steps, and with the number of input files.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { commands, pipeFiles, writeFiles } from './graph.js';
import { inScratch, median, PIPE, printTable, timed } from './tools.js';

const PEAK =
  'data:text/javascript,process.on("exit",()=>console.error("peak",process.resourceUsage().maxRSS))';

function measured(folder, ...words) {
  const { seconds, stderr } = timed(
    [PIPE[0], '--import', PEAK, PIPE[1], ...words, 'pipeline.yaml', '--store', 'artifacts'],
    folder,
  );
  return { seconds, megabytes: Math.round(Number(/peak (\d+)/.exec(stderr)[1]) / 1024) };
}

export async function steps() {
  const rows = [];
  for (const count of [1000, 10_000]) {
    await inScratch((folder) => {
      writeFiles(folder, pipeFiles(commands(count)));
      const cold = measured(folder, 'run');
      const idle = Array.from({ length: 5 }, () => measured(folder, 'run'));
      rows.push({
        steps: count,
        'cold, s': cold.seconds,
        'cold, MB': cold.megabytes,
        'nothing to do, s': median(idle.map(({ seconds }) => seconds)),
        'nothing to do, MB': median(idle.map(({ megabytes }) => megabytes)),
      });
    });
  }
  printTable('Many steps', rows);
}

const LIST_AND_STAT = `const fs = require('node:fs');
for (const folder of fs.readdirSync('data')) for (const name of fs.readdirSync('data/' + folder)) fs.statSync('data/' + folder + '/' + name);`;

export function files() {
  return inScratch((folder) => {
    for (let index = 0; index < 100_000; index++) {
      if (index < 100) mkdirSync(join(folder, 'data', String(index)), { recursive: true });
      writeFileSync(join(folder, 'data', String(index % 100), `${index}.txt`), `${index}\n`);
    }
    writeFileSync(
      join(folder, 'pipeline.yaml'),
      'nodes:\n  count: {type: command, run: ls data, inputs: [data]}\n',
    );
    measured(folder, 'run');
    const rounds = Array.from({ length: 7 }, () => [
      measured(folder, 'status').seconds,
      timed([process.execPath, '-e', LIST_AND_STAT], folder).seconds,
      timed(['find', 'data', '-type', 'f', '-size', '+1'], folder).seconds,
    ]);
    const names = ['`pipe status`', 'a Node script that lists and stats them', '`find`, doing the same'];
    printTable(
      '100,000 unchanged files',
      names.map((what, side) => ({ what, seconds: median(rounds.map((round) => round[side])) })),
    );
  });
}
