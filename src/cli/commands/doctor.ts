import { availableParallelism, cpus } from 'node:os';
import { Command } from 'commander';
import { visibleGpus } from '../../common/devices.ts';
import { counted } from '../../common/format.ts';
import { manifest } from '../../common/package.ts';
import { automaticRuntime, providerOf, RUNTIME_NAMES } from '../../compute/runtimes/index.ts';
import { EXIT, printJson } from '../output.ts';
import { painterFor, table } from '../terminal/text.ts';

function doctor({ json }: { json?: boolean }): void {
  const runtimes = RUNTIME_NAMES.map((runtime) => ({ runtime, ...providerOf(runtime).diagnose() }));
  const auto = automaticRuntime();
  const ok = runtimes.some(({ runtime, works }) => runtime === auto && works);
  const [cpu, cores, gpus] = [cpus()[0]?.model ?? process.arch, availableParallelism(), visibleGpus().length];
  process.exitCode = ok ? EXIT.done : EXIT.failed;
  if (json) {
    printJson({
      ok,
      version: manifest.version,
      node: process.versions.node,
      cpu,
      cores,
      gpus,
      auto,
      runtimes,
    });
    return;
  }

  const paint = painterFor(process.stdout);
  const rows = runtimes.map(({ runtime, works, version = '', device = '' }) => [
    runtime,
    works ? paint('green', 'works') : paint('yellow', 'missing'),
    version,
    device,
    runtime === auto ? paint('dim', 'the default') : '',
  ]);
  const advice = runtimes.flatMap(({ runtime, problem, fix }) =>
    problem ? `\n${paint('bold', runtime)}: ${problem}\n${fix ? `  Fix: ${fix}\n` : ''}` : [],
  );
  process.stdout.write(
    `pipe ${manifest.version} on Node ${process.versions.node}\n` +
      `${cpu}, ${counted(cores, 'core')}, ${gpus ? counted(gpus, 'GPU') : 'no GPU'}\n\n` +
      table(rows) +
      advice.join(''),
  );
}

export const doctorCommand = new Command('doctor')
  .description('try each runtime, and say how to get those that are missing')
  .option('--json', 'print one JSON object on stdout')
  .action(doctor);
