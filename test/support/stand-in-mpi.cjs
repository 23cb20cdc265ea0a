// Stands in for MPI, so that data-parallel training can be tested with Node alone. Run as a script, it is `mpiexec`.
// It loads itself into each rank, and there takes the place of the MPI library that pipe calls through koffi.
const { spawn } = require('node:child_process');
const { appendFileSync, readSync, writeFileSync } = require('node:fs');
const Module = require('node:module');
const { createInterface } = require('node:readline');

/** The descriptor on which a rank talks to the launcher, a line at a time. */
const CHANNEL = 3;

function launch([, count, program, ...words]) {
  appendFileSync('launches.txt', `${count}\n`);
  const ranks = Array.from({ length: Number(count) }, (_, rank) =>
    spawn(program, words, {
      env: { ...process.env, NODE_OPTIONS: `--require "${__filename}"`, RANK: rank, SIZE: count },
      stdio: [rank === 0 ? 'inherit' : 'ignore', 'inherit', 'inherit', 'pipe'],
    }),
  );
  function end() {
    for (const rank of ranks) rank.kill('SIGKILL');
    process.exit();
  }
  process.on('SIGTERM', end);

  // Once every rank has sent a line, each gets them all.
  const lines = new Map();
  for (const rank of ranks) {
    rank.on('exit', end);
    createInterface({ input: rank.stdio[CHANNEL] }).on('line', (line) => {
      lines.set(rank, line);
      if (lines.size < ranks.length) return;
      const all = `${ranks.map((each) => lines.get(each))}\n`;
      lines.clear();
      for (const each of ranks) each.stdio[CHANNEL].write(all);
    });
  }
}

/** Waits for all ranks, and gives the bytes of each one's array. */
function gather({ buffer, byteOffset, byteLength }) {
  writeFileSync(CHANNEL, `${Buffer.from(buffer, byteOffset, byteLength).toString('base64')}\n`);
  const chunk = Buffer.alloc(2 ** 16);
  let text = '';
  while (!text.endsWith('\n')) {
    const length = readSync(CHANNEL, chunk);
    if (length === 0) process.exit(1);
    text += chunk.toString('latin1', 0, length);
  }
  return text.split(',').map((part) => Uint8Array.from(Buffer.from(part, 'base64')));
}

const LIBRARY = {
  MPI_Get_library_version() {},
  MPI_Init() {},
  MPI_Comm_rank: (_, answer) => answer.fill(process.env.RANK),
  MPI_Comm_size: (_, answer) => answer.fill(process.env.SIZE),
  MPI_Bcast: (bytes) => bytes.set(gather(bytes)[0]),
  MPI_Ibarrier: () => gather(new Uint8Array()),
  MPI_Test: (_, isDone) => isDone.fill(1),
  MPI_Allreduce(_, values) {
    const parts = gather(values).map(({ buffer }) => new Float32Array(buffer));
    values.set(values.map((_, at) => parts.reduce((total, part) => total + part[at], 0)));
  },
};

if (require.main === module) launch(process.argv.slice(2));
else {
  const koffi = Module.createRequire(process.argv[1])('koffi');
  // The C library, which has no name here, stays the real one.
  const standIn = { ...koffi, load: (name) => (name ? { func: (each) => LIBRARY[each] } : koffi.load(name)) };
  const { require: load } = Module.prototype;
  Module.prototype.require = function (name) {
    return name === 'koffi' ? standIn : load.call(this, name);
  };
}
