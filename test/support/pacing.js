// Preloaded into a worker. From the fifth update on, it slows training to a crawl, so that a test can signal it mid-epoch.
// It then writes its process id to the file `paced`. With PACE=stuck, it never returns to its event loop.
import { renameSync, writeFileSync } from 'node:fs';

const send = process.send?.bind(process);
if (send) {
  process.send = (message, ...rest) => {
    if (message.kind === 'progress' && message.progress.done >= 5) {
      writeFileSync('pacing', String(process.pid));
      renameSync('pacing', 'paced');
      Atomics.wait(
        new Int32Array(new SharedArrayBuffer(4)),
        0,
        0,
        process.env.PACE === 'stuck' ? 600_000 : 300,
      );
    }
    return send(message, ...rest);
  };
}
