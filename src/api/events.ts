// The events that programs and plugins get. Their fields are a promise to users.

import type { RunEvent } from '../engine/events.ts';
import type { PipelineEvent } from '../plugins/run-report.ts';
import { wordsFor } from '../runs/messages.ts';

export function publicEvent(event: RunEvent): PipelineEvent | undefined {
  if (event.kind === 'notice') return event;
  if (!('step' in event)) return undefined;
  const { id: step, status, record } = event.step;
  const { reason = '', error } = wordsFor(event.step);
  if (event.kind === 'started') return { kind: 'started', step, reason };
  if (event.kind === 'output') return { kind: 'output', step, line: event.line };
  if (event.kind === 'finished')
    return { kind: 'finished', step, status, metrics: { ...record?.metrics }, error };
  if (event.kind !== 'progress' || event.progress.of) return undefined;
  const { done, total, values = {} } = event.progress;
  return { kind: 'progress', step, done, total, values };
}
