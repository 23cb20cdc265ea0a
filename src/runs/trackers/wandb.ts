// Sends a run's record to Weights & Biases: a run there for each point of a sweep, in one group. Sending it again adds nothing twice.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { groupBy, remember } from '../../common/collections.ts';
import { hashOf } from '../../common/identity.ts';
import { type Store, withScratch } from '../../engine/store/store.ts';
import { picturesOf } from '../outputs.ts';
import type { RecordedRun } from '../records/catalogue.ts';
import { pointOf, readJson, writeJson } from '../records/folders.ts';
import type { StepResult } from '../records/results.ts';
import type { View } from '../view.ts';
import { parameterFinder, pngOf, scalarsOf, unseenFilter } from './series.ts';
import type { WandbClient, WandbProject } from './wandb-client.ts';

/** What has been sent. It is wandb.json in the run's folder. */
interface Upload {
  destination: string;
  sent: string[];
  /** By point: where its W&B run is, and whether that has been told how it ended. */
  runs: Record<string, { place: string; isFinished: boolean }>;
}

/** One call of the client's `log`. W&B's own step only counts these calls, so the charts run along `axis`. */
interface Row {
  axis: 'epoch' | 'update';
  step: number;
  /** As texts, since JSON has no NaN. */
  values: Record<string, string>;
  pictures: Record<string, string>;
}

async function rowsOf(store: Store, steps: readonly [string, StepResult][], scratch: string): Promise<Row[]> {
  const rows = new Map<string, Row>();
  const rowAt = (axis: Row['axis'], step: number): Row =>
    remember(rows, `${axis} ${step}`, () => ({ axis, step, values: {}, pictures: {} }));
  for (const [node, result] of steps) {
    for (const { path, value, step } of scalarsOf(store, node, result))
      rowAt(path.length > 2 ? 'update' : 'epoch', step).values[path.join('/')] = String(value);
    for (const picture of picturesOf(result)) {
      const png = await pngOf(store, picture);
      if (!png) continue;
      const file = join(scratch, `${hashOf(picture.digest)}.png`);
      writeFileSync(file, png);
      rowAt('epoch', result.epoch ?? 0).pictures[`${node}/${picture.name}`] = file;
    }
  }
  // A metric's summary is the value that was logged last.
  return [...rows.values()].sort((a, b) => a.step - b.step);
}

/** Gives a function that sends what is new in a view, and gives where the run is. */
export function wandbSender(
  client: WandbClient,
  project: WandbProject,
  run: RecordedRun,
): (view: View) => Promise<string> {
  const { WANDB_BASE_URL, WANDB_DIR, WANDB_ENTITY, WANDB_MODE, WANDB_RUN_GROUP } = process.env;
  const destination = hashOf([
    project.entity ?? WANDB_ENTITY ?? '',
    project.project,
    WANDB_BASE_URL ?? '',
    WANDB_MODE ?? '',
  ]);
  const path = join(run.folder, 'wandb.json');
  const earlier = readJson<Upload>(path);
  const upload: Upload = earlier?.destination === destination ? earlier : { destination, sent: [], runs: {} };

  return async (view) => {
    const { state } = view.run ?? run;
    const ending = state === 'running' ? {} : { exitCode: state === 'done' ? 0 : 1 };
    const parametersOf = parameterFinder(view.nodes);
    const seen = new Set(upload.sent);
    const unseen = unseenFilter(seen);
    for (const [point, nodes] of groupBy(view.nodes, ({ matrix }) => pointOf(matrix))) {
      const fresh = nodes.flatMap(({ name, steps }) =>
        unseen(steps).map((step): [string, StepResult] => [name, step]),
      );
      const known = upload.runs[point];
      if (fresh.length === 0 && (!known || known.isFinished || state === 'running')) continue;
      const init = {
        ...project,
        id: point ? `${run.id}-${hashOf(point).slice(0, 8)}` : run.id,
        name: [run.name ?? run.id, point].filter(Boolean).join(' '),
        group: WANDB_RUN_GROUP || run.id,
        config: parametersOf(point),
        dir: WANDB_DIR || run.folder,
      };
      const place = await withScratch(view.store, async (scratch) => {
        mkdirSync(scratch);
        return client.send({ init, rows: await rowsOf(view.store, fresh, scratch), ...ending });
      });
      upload.runs[point] = { place, isFinished: state !== 'running' };
      upload.sent = [...seen];
      writeJson(path, upload);
    }
    return Object.values(upload.runs)[0]?.place ?? project.project;
  };
}
