// log.jsonl: all that a run says, a JSON object a line.

import { appendFileSync } from 'node:fs';
import { Writable } from 'node:stream';
import type winston from 'winston';
import { requireOwn } from '../../common/package.ts';
import type { RunEvent } from '../../engine/events.ts';
import { wordsFor } from '../messages.ts';

export interface LogEntry {
  level: 'error' | 'warn' | 'info' | 'verbose';
  /** The kind of event. */
  message: string;
  [field: string]: unknown;
}

export interface Log {
  add(entry: LogEntry): void;
  /** Until now lines are only held, since loading winston takes a third as long as a run with nothing to do. */
  open(): void;
  close(): Promise<void>;
}

export function entryFor(event: RunEvent): LogEntry {
  if (event.kind === 'notice') return { level: 'warn', message: 'notice', text: event.message };
  if (event.kind === 'job')
    return { level: 'info', message: 'job', job: event.id, node: event.node, attached: event.isAttached };
  // A signed address holds a secret.
  if (event.kind === 'download') {
    const url = event.url.replaceAll(/(?<=\/\/)[^/]*@|\?.*/g, '');
    return { level: 'verbose', message: 'download', url, done: event.done, total: event.total };
  }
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

export function createLog(path: string, onError: (error: unknown) => void): Log {
  const held: LogEntry[] = [];
  let logger: winston.Logger | undefined;
  let flushed: Promise<unknown> | undefined;

  // Line by line, so that a killed run's log is whole.
  function append(text: string | Uint8Array): void {
    try {
      appendFileSync(path, text);
    } catch (error) {
      onError(error);
    }
  }

  return {
    add(entry) {
      const stamped = { timestamp: new Date().toISOString(), ...entry };
      if (logger) logger.log(stamped);
      else held.push(stamped);
    },
    open() {
      const { createLogger, format, transports }: typeof winston = requireOwn('winston');
      const stream = new Writable({
        write(line, _, done) {
          append(line);
          done();
        },
      });
      const transport = new transports.Stream({ stream, eol: '\n' });
      flushed = new Promise((resolve) => transport.once('finish', resolve));
      const lines = format.json({ deterministic: false });
      logger = createLogger({ level: 'verbose', format: lines, transports: [transport] });
      for (const entry of held.splice(0)) logger.log(entry);
    },
    async close() {
      if (!logger) return append(held.map((entry) => `${JSON.stringify(entry)}\n`).join(''));
      // Ending a logger ends its transport at once, with whatever was still on its way.
      while (logger.writableLength > 0 || logger.readableLength > 0) await new Promise(setImmediate);
      logger.end();
      logger = undefined;
      await flushed;
    },
  };
}
