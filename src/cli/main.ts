import '../api/bundled-plugins.ts';
import { setFlagsFromString } from 'node:v8';
import { Command, CommanderError, Option } from 'commander';
import { redact } from '../common/credentials.ts';
import { errorCode, errorMessage, UserError } from '../common/errors.ts';
import { LOG_LEVELS } from '../common/logger.ts';
import { manifest } from '../common/package.ts';
import { toFailure } from '../engine/failures.ts';
import { failureText } from '../runs/messages.ts';
import { doctorCommand } from './commands/doctor.ts';
import { duCommand } from './commands/du.ts';
import { evalCommand } from './commands/eval.ts';
import { exportCommand } from './commands/export.ts';
import { gcCommand } from './commands/gc.ts';
import { getCommand } from './commands/get.ts';
import { importCommand } from './commands/import.ts';
import { initCommand } from './commands/init.ts';
import { inspectCommands } from './commands/inspect/index.ts';
import { peekCommand } from './commands/peek.ts';
import { predictCommand } from './commands/predict.ts';
import { rerunCommand, runCommand } from './commands/run.ts';
import { schemaCommand } from './commands/schema.ts';
import { setupCommand } from './commands/setup.ts';
import { statusCommand } from './commands/status.ts';
import { pullCommand, pushCommand } from './commands/transfer.ts';
import { verifyCommand } from './commands/verify.ts';
import { EXIT, printJson } from './output.ts';
import { log, setLogLevel } from './terminal/log.ts';

const program = new Command('pipe')
  .description(
    'Trains models from a YAML graph, caches every step down to the epoch, and reruns only what is stale.',
  )
  .version(manifest.version)
  .showHelpAfterError('Add --help to see how it is used.')
  .exitOverride();

const logLevel = new Option('--log-level <LEVEL>', 'how much stderr shows (default: info)')
  .choices(LOG_LEVELS)
  .conflicts(['quiet', 'verbose']);
const commands = [
  runCommand,
  statusCommand,
  evalCommand,
  rerunCommand,
  ...inspectCommands,
  initCommand,
  peekCommand,
  predictCommand,
  exportCommand,
  getCommand,
  importCommand,
  schemaCommand,
  pushCommand,
  pullCommand,
  duCommand,
  gcCommand,
  verifyCommand,
  setupCommand,
  doctorCommand,
];
for (const command of commands)
  program.addCommand(command.copyInheritedSettings(program).addOption(logLevel));
program.hook('preAction', (_, command) => {
  const { logLevel: level, quiet, verbose } = command.opts();
  setLogLevel(level ?? (quiet ? 'warn' : verbose ? 'verbose' : 'info'));
});

// A reader that leaves early, as `head` does, or a terminal that is gone, must not end a run.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    if (errorCode(error) !== 'EPIPE' && errorCode(error) !== 'EIO') throw error;
  });
}

// The V8 of Node 20 would spend nearly as long optimising a short run as the run takes. Long loops are still optimised.
// V8 takes compiled code only under the flags that made it, so this comes late, and is undone before bin/pipe.ts keeps that.
if (process.versions.v8.startsWith('11.3.')) {
  setFlagsFromString('--interrupt-budget=1000000');
  process.prependOnceListener('exit', () => setFlagsFromString('--interrupt-budget=67584'));
}

program.parseAsync().catch((error) => {
  // Commander has printed its own message by now.
  const isUsage = error instanceof CommanderError;
  if (!isUsage) log('error', failureText(toFailure(error)));
  process.exitCode = error instanceof UserError || isUsage ? EXIT.mistake : EXIT.failed;
  if (isUsage && error.exitCode === 0) process.exitCode = EXIT.done;
  else if (process.argv.includes('--json'))
    printJson({ ok: false, error: redact(errorMessage(error)), steps: [], claims: [] });
});
