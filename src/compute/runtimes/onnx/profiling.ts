// ONNX Runtime's own timings, which it writes to a file.

import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type * as Ort from 'onnxruntime-web';
import { addOperator } from '../../profile.ts';

interface Event {
  cat: string;
  name: string;
  /** Microseconds. */
  dur: number;
  args?: { op_name?: string };
}

export interface Profiling {
  options: Ort.InferenceSession.SessionOptions;
  finish(session: Ort.InferenceSession): void;
}

/** Operators are named by the graph operation that they are part of, and then by ONNX's name: `Conv2D: Gemm`. */
export function startProfiling(): Profiling {
  const folder = mkdtempSync(join(tmpdir(), 'pipe-profile-'));
  return {
    options: { enableProfiling: true, profileFilePrefix: join(folder, 'events') },
    finish(session) {
      session.endProfiling();
      const events: Event[] = readdirSync(folder).flatMap((file) =>
        JSON.parse(readFileSync(join(folder, file), 'utf8')),
      );
      rmSync(folder, { recursive: true });
      for (const { cat, name, dur, args } of events) {
        const origin = /(\w+)\//.exec(name)?.[1] ?? args?.op_name;
        if (cat === 'Node')
          addOperator(origin === args?.op_name ? `${origin}` : `${origin}: ${args?.op_name}`, dur / 1e6);
      }
    },
  };
}
