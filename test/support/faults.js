// Preloaded into pipe and its workers. Counts their writes and renames together, and breaks the one numbered FAULT_AT:
// with FAULT=kill the process dies there, and with FAULT=full that one and all later ones find the disk full.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const { FAULT, FAULT_AT, FAULT_LOG } = process.env;
const log = fs.openSync(FAULT_LOG, 'a');
let isBreaking = false;

function isDue() {
  if (isBreaking) return false;
  fs.writeSync(log, '.');
  return fs.fstatSync(log).size >= Number(FAULT_AT);
}

/** A run's record and the compiled code are no part of the store, and how often they are written varies. */
function isAside(path) {
  return typeof path === 'string' && /^\S*(artifacts\/runs\/|\.cache\.\d+$)/.test(path);
}

/** A broken write leaves half of its content behind. */
function strike(target, content) {
  isBreaking = true;
  if (target !== undefined) fs.appendFileSync(target, content.slice(0, content.length >> 1));
  isBreaking = false;
  if (FAULT === 'kill') process.kill(process.pid, 'SIGKILL');
  throw Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' });
}

function wrap(owner, name, halfway = () => []) {
  const original = owner[name];
  const wrapped = function (...given) {
    if (!given.slice(0, 2).some(isAside) && isDue()) strike(...halfway(this, ...given));
    return original.apply(this, given);
  };
  // Those that give a promise must reject, and not throw.
  owner[name] = name.endsWith('Sync')
    ? wrapped
    : async function (...given) {
        return wrapped.apply(this, given);
      };
}

const handle = await fs.promises.open(FAULT_LOG);
wrap(Object.getPrototypeOf(handle), 'writeFile', (file, content) => [file.fd, content]);
await handle.close();
// appendFileSync goes through this one. With `wx`, an existing file is not written to.
wrap(fs, 'writeFileSync', (_, path, content, options) =>
  options?.flag === 'wx' && fs.existsSync(path) ? [] : [path, content],
);
// The parts of a large file go through the first, and a copy of that file through the second.
const { writeFile } = fs;
fs.writeFile = (file, content, ...rest) => {
  try {
    if (!isAside(file) && isDue()) strike(file, content);
  } catch (error) {
    return rest.at(-1)(error);
  }
  return writeFile(file, content, ...rest);
};
wrap(fs.promises, 'writeFile', (_, path) => [path, 'half written']);
wrap(fs, 'copyFileSync', (_, from, to) => [to, fs.readFileSync(from)]);
for (const name of ['rename', 'link']) {
  wrap(fs, `${name}Sync`);
  wrap(fs.promises, name);
}
syncBuiltinESMExports();
