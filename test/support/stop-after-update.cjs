// Preloaded into pipe's processes. With `logEvery: 1` a worker reports each update to its parent,
// and this answers the first such report as Ctrl-C would.
const send = process.send?.bind(process);
if (send) {
  process.send = (message, ...rest) => {
    if (message.progress?.logged) {
      process.emit('SIGINT');
      process.kill(process.ppid, 'SIGINT');
    }
    return send(message, ...rest);
  };
}
