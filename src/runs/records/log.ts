// log.jsonl: all that a run says, a JSON object a line.

import { appendFileSync } from 'node:fs';
import type winston from 'winston';
import { createLogger, isLogged, type LogEntry, type LogLevel } from '../../common/logger.ts';
import type { RunEvent } from '../../engine/events.ts';
import { wordsFor } from '../messages.ts';

export interface Log {
  add(entry: LogEntry): void;
  /** Until then, entries are only held. */
  open(): void;
  close(): void;
}

/** Its `message` is the kind of event. */
export function entryFor(event: RunEvent): LogEntry {
  if (event.kind === 'notice') return { level: 'warn', message: 'notice', text: event.message };
  if (event.kind === 'job')
    return { level: 'info', message: 'job', job: event.id, node: event.node, attached: event.isAttached };
  if (event.kind === 'pinned')
    return { level: 'info', message: 'pinned', model: event.name, commit: event.commit };
  if (event.kind === 'download')
    return { level: 'verbose', message: 'download', url: event.url, done: event.done, total: event.total };
  const { id: step, key, status, seconds, resumedAt, record } = event.step;
  const { reason, error } = wordsFor(event.step);
  if (event.kind === 'started') return { level: 'info', message: 'started', step, key, reason };
  if (event.kind === 'progress') return { level: 'verbose', message: 'progress', step, ...event.progress };
  if (event.kind !== 'finished') {
    const { kind, ...fields } = event;
    return { level: 'info', message: kind, ...fields, step };
  }
  const level = status === 'failed' ? 'error' : 'info';
  const ending = status === 'cached' ? undefined : { reason, error, seconds, resumedAt };
  return { level, message: 'finished', step, status, ...ending, metrics: record?.metrics };
}

export function createLog(path: string, level: LogLevel, onError: (error: unknown) => void): Log {
  const held: LogEntry[] = [];
  let logger: winston.Logger | undefined;

  function append(lines: string): void {
    try {
      appendFileSync(path, `${lines}\n`);
    } catch (error) {
      onError(error);
    }
  }

  return {
    add(entry) {
      const stamped = { timestamp: new Date().toISOString(), ...entry };
      if (logger) logger.log(stamped);
      else if (isLogged(entry.level, level)) held.push(stamped);
    },
    open() {
      logger = createLogger(level, 'json', append);
      for (const entry of held.splice(0)) logger.log(entry);
    },
    close() {
      // A run with nothing to do never opens its logger, and writes its few lines at once.
      if (!logger) append(held.map((entry) => JSON.stringify(entry)).join('\n'));
    },
  };
}
