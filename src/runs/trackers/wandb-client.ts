// W&B has no public protocol, so its own Python client does the sending, in a process of its own.
import { spawn, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { redact } from '../../common/credentials.ts';
import { UserError } from '../../common/errors.ts';
import { packageFolder } from '../../common/package.ts';
import { TrackerError } from './uploader.ts';

const KEPT_OF_ERRORS = 4000;
/** A folder called wandb, which the client leaves wherever it runs, is found too, but has no origin. */
const FINDS_CLIENT = 'import importlib.util as u; assert u.find_spec("wandb").origin';

export interface WandbProject {
  entity?: string;
  project: string;
}

export interface WandbClient {
  /** Gives the address of the W&B run, or offline its folder. */
  send(request: object): Promise<string>;
  close(): Promise<void>;
}

const python = (): string => process.env.PIPE_WANDB_PYTHON || 'python3';

export function parseProject(text: string): WandbProject {
  const [, entity, project] = /^(?:([^/\\#?%:]+)\/)?([^/\\#?%:]+)$/.exec(text) ?? [];
  if (project) return { entity, project };
  throw new UserError('Name a project of W&B as PROJECT or ENTITY/PROJECT, with none of \\ # ? % and :.');
}

export function checkClient(): void {
  if (spawnSync(python(), ['-c', FINDS_CLIENT], { stdio: 'ignore' }).status === 0) return;
  throw new UserError(
    `W&B needs its own client, and ${python()} does not have it. Run \`pip install wandb\`, or set PIPE_WANDB_PYTHON to a Python that has it.`,
  );
}

export function wandbClient(): WandbClient {
  const child = spawn(python(), [join(packageFolder, 'dist', 'send_to_wandb.py')], {
    env: { WANDB_ERROR_REPORTING: 'false', ...process.env, PYTHONUTF8: '1' },
  });
  let errors = '';
  child.stderr.setEncoding('utf8').on('data', (text) => {
    errors = (errors + text).slice(-KEPT_OF_ERRORS);
  });
  child.on('error', ({ message }) => {
    errors = message;
  });
  // If it has ended, the missing answer tells.
  child.stdin.on('error', () => undefined);
  const ended = new Promise<void>((resolve) => child.on('close', () => resolve()));
  const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();

  async function close(): Promise<void> {
    child.stdin.end();
    await ended;
  }
  return {
    close,
    async send(request) {
      child.stdin.write(`${JSON.stringify(request)}\n`);
      const { value, done } = await answers.next();
      if (!done) return JSON.parse(value);
      await close();
      const exception =
        errors.match(/^[\w.]+(Error|Exception)\b.*/gm)?.at(-1) ?? errors.trim().split('\n').at(-1);
      throw new TrackerError(`W&B's client failed: ${redact(exception ?? '').replace(/\.?$/, '.')}`);
    },
  };
}
