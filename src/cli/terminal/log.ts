// All that pipe writes to stderr: log lines, and below them the bars of what is running.
import type winston from 'winston';
import { createLogger, isLogged, type LogLevel } from '../../common/logger.ts';
import { painterFor } from './text.ts';

const FRAME_MS = 100;

let threshold: LogLevel = 'info';
let logger: winston.Logger | undefined;
let bars = (): string[] => [];
let drawn = 0;
let ticker: NodeJS.Timeout | undefined;

export function setLogLevel(level: LogLevel): void {
  threshold = level;
  logger = undefined;
}

export function isShown(level: LogLevel): boolean {
  return isLogged(level, threshold);
}

/** Writes a line above the bars, or only draws them again. */
export function redraw(line?: string): void {
  const erase = drawn > 0 ? `\x1b[${drawn}A\x1b[J` : '';
  const below = bars();
  drawn = below.length;
  const text = erase + [...(line === undefined ? [] : [line]), ...below].map((each) => `${each}\n`).join('');
  if (text) process.stderr.write(text);
  clearTimeout(ticker);
  if (drawn > 0) ticker = setTimeout(redraw, FRAME_MS).unref();
}

export function showBars(lines: () => string[]): void {
  bars = lines;
}

export function log(level: LogLevel, message: string): void {
  if (!isShown(level)) return;
  logger ??= createLogger(threshold, 'text', redraw);
  logger.log({ level, message });
}

export function warn(message: string): void {
  log('warn', `${painterFor(process.stderr)('yellow', '!')} ${message}`);
}
