// Projects for test/fixtures/trainer.mjs, and ways to see which processes it had.
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { suppress } from '../../src/common/errors.ts';
import { createProject, FIXTURES } from './project.ts';

/** Reports how many epochs the state has been through. */
export const COUNTING = {
  type: 'command',
  model: 'train',
  run: 'echo "{\\"seen\\": $(grep -o seed "$PIPE_STATE/state" | wc -l)}" > "$PIPE_METRICS"',
};

/** A process that has ended may still wait for its parent to notice. */
function isAlive(pid) {
  if (existsSync('/proc/self'))
    return /\) [^Z]/.test(suppress(() => readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? '');
  return !!suppress(() => process.kill(pid, 0));
}

export const expectEnded = (pids) => vi.waitFor(() => expect(pids.filter(isAlive)).toEqual([]), 60_000);

/** All the processes below one. It needs Linux. */
export function descendantsOf(pid) {
  const parentOf = (each) =>
    suppress(() => /\) \S (\d+)/.exec(readFileSync(`/proc/${each}/stat`, 'utf8'))[1]);
  const children = readdirSync('/proc').filter(
    (each) => parentOf(each) === String(pid) && /^\d+$/.test(each),
  );
  return children.flatMap((child) => [Number(child), ...descendantsOf(child)]);
}

/** `train` is laid over the options of the node `train`. */
export function trainerProject(train = {}, nodes = {}, files = {}) {
  // What a variable of pipe's own names is not taken for an input.
  const outside = createProject();
  const [journal, fault] = [outside.path('journal'), outside.path('fault')];
  const env = { PIPE_TEST_JOURNAL: journal, PIPE_TEST_FAULT: fault, NODE_EXTRA_CA_CERTS: '' };
  const project = createProject({
    'trainer.mjs': readFileSync(join(FIXTURES, 'trainer.mjs')),
    'pipeline.yaml': {
      nodes: {
        train: {
          type: 'trainCommand',
          run: [process.execPath, 'trainer.mjs'],
          epochs: 3,
          ...train,
          env: { ...env, ...train.env },
        },
        ...nodes,
      },
    },
    ...files,
  });
  const lines = () =>
    existsSync(journal)
      ? readFileSync(journal, 'utf8')
          .trim()
          .split('\n')
          .map((line) => line.split(' '))
      : [];
  return {
    ...project,
    lines,
    breakAt: (at, does) => outside.write({ fault: JSON.stringify({ at, does }) }),
    mend: () => rmSync(fault),
    expectAllEnded: () => expectEnded(lines().map(([pid]) => Number(pid))),
    /** What the trainers have done since the last call, in order. */
    journal() {
      const all = lines().map(([, what]) => what);
      rmSync(journal, { force: true });
      return all.join(' ');
    },
  };
}
