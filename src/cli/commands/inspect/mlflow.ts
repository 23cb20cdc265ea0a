// Sends a run to MLflow, and follows it if it is still going. `pipe run` starts this as its uploader.

import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage, UserError } from '../../../common/errors.ts';
import { readRun, runCalled } from '../../../runs/records/catalogue.ts';
import { mlflowSender } from '../../../runs/trackers/mlflow.ts';
import { MlflowError, mlflowClient } from '../../../runs/trackers/mlflow-client.ts';
import { mlflowSettings } from '../../../runs/trackers/mlflow-settings.ts';
import { trackingServer, type UploadStatus } from '../../../runs/trackers/uploader.ts';
import { type View, viewOfRun } from '../../../runs/view.ts';
import type { PipelineFlags } from '../../flags.ts';
import { storeFor } from '../../load.ts';
import { EXIT, printLine } from '../../output.ts';
import { log } from '../../terminal/log.ts';

const [FOLLOW_MS, RETRY_MS] = [3000, 30_000];

function tellParent(status: UploadStatus): void {
  if (process.connected) process.send?.(status, () => undefined);
}

export async function mlflow(
  name: string | undefined,
  flags: PipelineFlags & { to?: string },
): Promise<void> {
  const server = trackingServer(flags.to);
  if (!server)
    throw new UserError('Give --to the address of a tracking server, or set MLFLOW_TRACKING_URI to it.');
  const settings = mlflowSettings();
  const client = mlflowClient(server, settings, tellParent);
  const store = storeFor(flags);
  const { folder } = runCalled(name, store);
  // When the run ends, there is no reason to sleep on.
  let ended = new AbortController();
  process.on('message', () => ended.abort()).on('disconnect', () => ended.abort());
  process.channel?.unref();

  let send: ((view: View) => Promise<string>) | undefined;
  for (let run = readRun(folder); run; run = readRun(folder)) {
    try {
      send ??= await mlflowSender(client, settings.destination, run);
      const page = await send(viewOfRun(store, run));
      if (run.state !== 'running') return printLine(`Sent ${run.id} to ${page}`);
    } catch (error) {
      if (!(error instanceof MlflowError)) throw error;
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
