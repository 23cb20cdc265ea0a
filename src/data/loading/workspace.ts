// What the passes over a data set share: scratch files, and warnings that are given only once.
import { rmSync } from 'node:fs';
import { remember } from '../../common/collections.ts';
import type { Reading } from '../formats/reader.ts';

export interface Workspace extends Pick<Reading, 'scratch' | 'warn'> {
  close(): void;
}

export function openWorkspace(freshPath: () => string, warn: (message: string) => void): Workspace {
  const [files, paths, warned] = [new Map<string, Promise<string>>(), [] as string[], new Set<string>()];
  return {
    scratch: (key, fill) =>
      remember(files, key, async () => {
        const path = freshPath();
        paths.push(path);
        await fill(path);
        return path;
      }),
    warn(message, topic = message) {
      if (!warned.has(topic)) warn(message);
      warned.add(topic);
    },
    close() {
      for (const path of paths) rmSync(path, { force: true });
    },
  };
}
