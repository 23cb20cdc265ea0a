// Sends a run to a tracker, and follows it if it is still going. `pipe run` starts these commands as its uploaders.

import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage, UserError } from '../../../common/errors.ts';
import { openLocks, withLock } from '../../../engine/store/locks.ts';
import type { Store } from '../../../engine/store/store.ts';
import { type RecordedRun, readRun, runCalled } from '../../../runs/records/catalogue.ts';
import { mlflowSender } from '../../../runs/trackers/mlflow.ts';
import { mlflowClient } from '../../../runs/trackers/mlflow-client.ts';
import { mlflowSettings } from '../../../runs/trackers/mlflow-settings.ts';
import { TrackerError, trackingServer, type UploadStatus } from '../../../runs/trackers/uploader.ts';
import { wandbSender } from '../../../runs/trackers/wandb.ts';
import {
  checkClient,
  parseProject,
  type WandbClient,
  wandbClient,
} from '../../../runs/trackers/wandb-client.ts';
import { type View, viewOfRun } from '../../../runs/view.ts';
import type { PipelineFlags } from '../../flags.ts';
import { storeFor } from '../../load.ts';
import { EXIT, printLine } from '../../output.ts';
import { log } from '../../terminal/log.ts';

const [FOLLOW_MS, RETRY_MS] = [3000, 30_000];

type Flags = PipelineFlags & { to?: string };
/** Sends what is new in a view, and gives where the run is. */
type Sender = (view: View) => Promise<string>;

function tellParent(status: UploadStatus): void {
  if (process.connected) process.send?.(status, () => undefined);
}

async function follow(
  store: Store,
  folder: string,
  open: (run: RecordedRun) => Sender | Promise<Sender>,
): Promise<void> {
  // When the run ends, there is no reason to sleep on.
  let ended = new AbortController();
  process.on('message', () => ended.abort()).on('disconnect', () => ended.abort());
  process.channel?.unref();

  let send: Sender | undefined;
  for (let run = readRun(folder); run; run = readRun(folder)) {
    try {
      send ??= await open(run);
      const page = await send(viewOfRun(store, run));
      if (run.state !== 'running') return printLine(`Sent ${run.id} to ${page}`);
    } catch (error) {
      if (!(error instanceof TrackerError)) throw error;
      tellParent({ kind: 'failed', message: errorMessage(error) });
      log('error', errorMessage(error));
      // The next sender starts over, since this one counts results as sent that may not have arrived.
      send = undefined;
      if (run.state !== 'running') break;
    }
    await sleep(send ? FOLLOW_MS : RETRY_MS, undefined, { signal: ended.signal }).catch(() => {
      ended = new AbortController();
    });
  }
  process.exitCode = EXIT.failed;
}

export async function mlflow(name: string | undefined, flags: Flags): Promise<void> {
  const server = trackingServer(flags.to);
  if (!server)
    throw new UserError('Give --to the address of a tracking server, or set MLFLOW_TRACKING_URI to it.');
  const settings = mlflowSettings();
  const client = mlflowClient(server, settings, tellParent);
  const store = storeFor(flags);
  return follow(store, runCalled(name, store).folder, (run) =>
    mlflowSender(client, settings.destination, run),
  );
}

export async function wandb(name: string | undefined, flags: Flags): Promise<void> {
  const store = storeFor(flags);
  const { id, folder, pipeline } = runCalled(name, store);
  const project = parseProject(flags.to ?? (process.env.WANDB_PROJECT || pipeline));
  checkClient();
  let client: WandbClient | undefined;
  function open(run: RecordedRun): Sender {
    client = wandbClient();
    const send = wandbSender(client, project, run);
    return async (view) => {
      const place = await send(view);
      tellParent({ kind: 'answered' });
      return place;
    };
  }
  // W&B appends whatever it is sent, so this waits for an uploader that is still at the same run.
  const locks = await openLocks(store);
  await withLock(locks, `wandb-${id}`, () =>
    follow(store, folder, open).finally(() => client?.close()),
  ).finally(locks.close);
}
