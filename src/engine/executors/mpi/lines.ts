// The engine talks to the first rank through the launcher's standard input, and ranks answer on their standard output.
import { deserialize, serialize } from 'node:v8';
import type { Reply } from '../protocol.ts';
import type { Launcher } from './launcher.ts';

const MARK = '\u001epipe:';

export type Command = { kind: 'step'; file: string } | { kind: 'stop' };

export interface RankSetup extends Pick<Launcher, 'libraries' | 'localRank'> {
  size: number;
  /** The GPUs that the ranks of a machine share out. Without them, those that the launcher lets a rank see. */
  gpus?: string[];
  /** For `--device gpu:N`, where the launcher names the GPUs: that N. */
  onlyGpu?: number;
}

export function replyLine(reply: Reply): string {
  return `${MARK}${serialize(reply).toString('base64')}\n`;
}

/** A line may start with something that a plugin printed. */
export function parseLine(line: string): { printed: string; reply?: Reply } {
  const [printed, encoded] = line.split(MARK);
  return { printed, reply: encoded ? deserialize(Buffer.from(encoded, 'base64')) : undefined };
}
