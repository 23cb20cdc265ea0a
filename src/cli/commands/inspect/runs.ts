import { oneLine, secondsText } from '../../../runs/format.ts';
import { allRuns, didWork, type RecordedRun } from '../../../runs/records/catalogue.ts';
import type { PipelineFlags } from '../../flags.ts';
import { storeFor } from '../../load.ts';
import { printJson } from '../../output.ts';
import { log } from '../../terminal/log.ts';
import { painterFor, type Style, table } from '../../terminal/text.ts';

const STYLES: Record<RecordedRun['state'], Style> = {
  running: 'cyan',
  done: 'green',
  failed: 'red',
  interrupted: 'yellow',
  killed: 'red',
};

export function runs(flags: PipelineFlags & { all?: boolean }): void {
  const store = storeFor(flags);
  const shown = allRuns(store).filter((run) => flags.all || run.name || didWork(run));
  if (flags.json) {
    printJson({ ok: true, runs: shown.map(({ outcomes: _, owner: __, ...run }) => run) });
    return;
  }
  const paint = painterFor(process.stdout);
  const rows = shown.map(({ id, name = '', state, outcomes, stepCount, seconds, pipeline, overrides }) => [
    id,
    oneLine(name),
    paint(STYLES[state], state),
    `${Object.values(outcomes).filter(({ status }) => status === 'ran').length} of ${stepCount}`,
    secondsText(seconds),
    oneLine([pipeline, ...overrides].join(' ')),
  ]);
  const heading = ['run', 'name', 'state', 'ran', 'took', 'pipeline'].map((text) => paint('bold', text));
  if (rows.length === 0) log('info', `There is no run in ${store.folder} that did any work.`);
  else process.stdout.write(table([heading, ...rows]));
}
