// All logging goes through winston: to the terminal, and to the file of each run.
import type winston from 'winston';
import { requireOwn } from './package.ts';

/** winston's own, from the most urgent. */
export const LOG_LEVELS = ['error', 'warn', 'info', 'verbose', 'debug'] as const;

export type LogLevel = (typeof LOG_LEVELS)[number];

export interface LogEntry {
  level: LogLevel;
  message: string;
  [field: string]: unknown;
}

export function isLogged(level: LogLevel, threshold: LogLevel): boolean {
  return LOG_LEVELS.indexOf(level) <= LOG_LEVELS.indexOf(threshold);
}

/**
 * Each entry is written before the call returns, so a killed run's log is whole.
 * Loading winston takes a third as long as a run with nothing to do, so callers wait until they have something to say.
 */
export function createLogger(
  level: LogLevel,
  form: 'text' | 'json',
  write: (line: string) => void,
): winston.Logger {
  const { createLogger: create, format, Transport } = requireOwn('winston');
  const transport = new Transport({
    log(info: Record<symbol, string>, done: () => void) {
      write(info[Symbol.for('message')]);
      done();
    },
  });
  const lines =
    form === 'json'
      ? format.json({ deterministic: false })
      : format.printf(({ message }: LogEntry) => message);
  return create({ level, format: lines, transports: [transport] });
}
