import { availableParallelism, cpus } from 'node:os';
import { Command } from 'commander';
import { visibleGpus } from '../../common/devices.ts';
import { counted } from '../../common/format.ts';
import { manifest } from '../../common/package.ts';
import { chooseRuntime, GPU_RUNTIMES, providerOf, RUNTIME_NAMES } from '../../compute/runtimes/index.ts';
import type { DeviceDiagnosis } from '../../compute/runtimes/provider.ts';
import { EXIT, printJson } from '../output.ts';
import { painterFor, table } from '../terminal/text.ts';

const isHardware = ({ device, kind }: DeviceDiagnosis): boolean => device !== 'cpu' && kind !== 'software';

function doctor({ json }: { json?: boolean }): void {
  const runtimes = RUNTIME_NAMES.map((runtime) => ({ runtime, ...providerOf(runtime).diagnose() }));
  const auto = chooseRuntime('auto');
  const autoGpu = GPU_RUNTIMES.find((name) =>
    runtimes.some(({ runtime, works, device }) => runtime === name && works && device === 'gpu'),
  );
  const ok = runtimes.some(({ runtime, works }) => runtime === auto && works);
  const [cpu, cores] = [cpus()[0]?.model ?? process.arch, availableParallelism()];
  const gpus = Math.max(
    visibleGpus().length,
    ...runtimes.map(({ devices = [] }) => devices.filter(isHardware).length),
  );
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
      autoGpu,
      runtimes,
    });
    return;
  }

  const paint = painterFor(process.stdout);
  const roleOf = (runtime: string, device = ''): string => {
    if (runtime === autoGpu && device === 'gpu:0') return 'for --device gpu';
    return runtime === auto && !device.startsWith('gpu') ? 'the default' : '';
  };
  const rows = runtimes.flatMap(({ runtime, version = '', devices, ...whole }) =>
    (devices ?? [{ ...whole, name: undefined }]).map(({ works, device, name }) => [
      runtime,
      works ? paint('green', 'works') : paint('yellow', devices ? 'fails' : 'missing'),
      version,
      [device, name].filter(Boolean).join('  '),
      paint('dim', works || runtime === auto ? roleOf(runtime, device) : ''),
    ]),
  );
  const advice = runtimes.flatMap(({ runtime, devices = [], ...whole }) =>
    [{ ...whole, device: undefined }, ...devices].flatMap(({ device, problem, fix }) => {
      const subject = paint('bold', device ? `${runtime} on ${device}` : runtime);
      return problem ? `\n${subject}: ${problem}\n${fix ? `  Fix: ${fix}\n` : ''}` : [];
    }),
  );
  process.stdout.write(
    `pipe ${manifest.version} on Node ${process.versions.node}\n` +
      `${cpu}, ${counted(cores, 'core')}, ${gpus ? counted(gpus, 'GPU') : 'no GPU'}\n\n` +
      table(rows) +
      advice.join(''),
  );
}

export const doctorCommand = new Command('doctor')
  .description('train briefly on each runtime and device, and say how to mend those that fail')
  .option('--json', 'print one JSON object on stdout')
  .action(doctor);
