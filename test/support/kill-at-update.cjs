// Preloaded into pipe's processes. With `logEvery: 1` a worker reports each update to its parent,
// and this kills both outright at the report whose number is in KILL_AT_UPDATE.
const send = process.send?.bind(process);
let left = Number(process.env.KILL_AT_UPDATE);
if (send) {
  process.send = (message, ...rest) => {
    if (message.progress?.logged && --left === 0)
      for (const pid of [process.ppid, process.pid]) process.kill(pid, 'SIGKILL');
    return send(message, ...rest);
  };
}
