// One graph of 200 shell commands in pipe, DVC, Snakemake and wireit: a cold run, and a run with nothing to do.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { stringify } from 'yaml';
import { chosen, condaProgram, inScratch, median, PEERS, PIPE, printTable, setting, timed } from './tools.js';

const CHAINS = 20;
const COLD_ROUNDS = setting('ROUNDS', 3);
const IDLE_ROUNDS = 7;

/** Chains side by side, each command copying the file before it and adding a line. */
export function commands(count) {
  return Array.from({ length: count }, (_, index) => {
    const parent = index < CHAINS ? undefined : `step${index - CHAINS}`;
    const [input, output] = [parent ? `out/${parent}.txt` : 'source.txt', `out/step${index}.txt`];
    return {
      name: `step${index}`,
      parent,
      input,
      output,
      run: `cat ${input} > ${output} && echo ${index} >> ${output}`,
    };
  });
}

function byName(steps, describe) {
  return Object.fromEntries(steps.map((step) => [step.name, describe(step)]));
}

export function pipeFiles(steps) {
  const nodes = byName(steps, ({ run, input, output }) => ({
    type: 'command',
    run,
    inputs: [input],
    outputs: [output],
  }));
  return { 'pipeline.yaml': stringify({ nodes }), 'source.txt': 'source\n' };
}

export function writeFiles(folder, files) {
  mkdirSync(join(folder, 'out'), { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
}

function tools(steps) {
  const dvc = condaProgram('dvc', ['dvc'], 'dvc');
  const wireit = join(PEERS, 'wireit');
  if (!existsSync(join(wireit, 'node_modules/wireit'))) {
    mkdirSync(wireit, { recursive: true });
    timed(['npm', 'install', '--prefix', wireit, 'wireit'], wireit, process.env);
  }
  if (spawnSync('snakemake', ['--version']).error)
    throw new Error("This benchmark needs Snakemake on the PATH, such as Debian's.");

  const ends = steps.slice(-CHAINS);
  const rules = steps.map(
    ({ name, input, output, run }) =>
      `rule ${name}:\n  input: "${input}"\n  output: "${output}"\n  shell: "${run}"\n`,
  );
  const scripts = byName(steps, ({ run, parent, input, output }) => ({
    command: run,
    files: [input],
    output: [output],
    dependencies: parent ? [parent] : [],
  }));
  return {
    pipe: { files: pipeFiles(steps), command: [...PIPE, 'run', 'pipeline.yaml', '--store', 'artifacts'] },
    DVC: {
      files: {
        'dvc.yaml': stringify({
          stages: byName(steps, ({ run, input, output }) => ({ cmd: run, deps: [input], outs: [output] })),
        }),
      },
      setUp: [dvc, 'init', '--no-scm', '-q'],
      command: [dvc, 'repro', '-q'],
      variables: { DVC_NO_ANALYTICS: '1', CI: '1' },
      coldRounds: 1,
    },
    Snakemake: {
      files: {
        Snakefile: `rule all:\n  input: ${JSON.stringify(ends.map(({ output }) => output))}\n${rules.join('')}`,
      },
      command: ['snakemake', '--cores', 'all', '--quiet'],
    },
    wireit: {
      files: {
        'package.json': JSON.stringify({
          scripts: { all: 'wireit' },
          wireit: { ...scripts, all: { dependencies: ends.map(({ name }) => name) } },
        }),
      },
      command: ['npm', 'run', '-s', 'all'],
      variables: {
        PATH: join(wireit, 'node_modules/.bin') + delimiter + process.env.PATH,
        WIREIT_CACHE: 'local',
      },
    },
  };
}

export async function graph() {
  const steps = commands(200);
  const known = tools(steps);
  const all = chosen(Object.keys(known))[0].map((name) => ({
    name,
    cold: [],
    idle: [],
    coldRounds: COLD_ROUNDS,
    ...known[name],
  }));
  await inScratch((scratch) => {
    for (let round = 0; round < COLD_ROUNDS; round++) {
      for (const tool of all.filter(({ coldRounds }) => round < coldRounds)) {
        tool.folder = join(scratch, `${tool.name}${round}`);
        writeFiles(tool.folder, { 'source.txt': 'source\n', ...tool.files });
        if (tool.setUp) timed(tool.setUp, tool.folder, tool.variables);
        tool.cold.push(timed(tool.command, tool.folder, tool.variables).seconds);
        if (!readFileSync(join(tool.folder, steps.at(-1).output), 'utf8').endsWith('179\n199\n'))
          throw new Error(`${tool.name} built the wrong thing.`);
      }
    }
    for (let round = 0; round < IDLE_ROUNDS; round++) {
      for (const tool of all) tool.idle.push(timed(tool.command, tool.folder, tool.variables).seconds);
    }
  });
  printTable(
    '200 commands',
    all.map(({ name, cold, idle }) => ({
      tool: name,
      'cold, s': median(cold),
      'nothing to do, s': median(idle),
    })),
  );
}
