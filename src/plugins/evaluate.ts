// Runs a plugin's script, and gives what it exports.
import { createRequire, Module } from 'node:module';
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import { UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import { tf } from '../compute/tf.ts';
import { PROVIDED, type Script } from './bundle.ts';
import * as kit from './kit.ts';
import { scriptUrl } from './reads/callers.ts';

/** A bundle copies a module's own names and keeps its prototype, so other names are looked up only when they are used. */
function moduleOf(own: object, others: object): object {
  return Object.setPrototypeOf({ ...own, __esModule: true }, others);
}

function provided(request: string): object {
  if (request === 'zod') return moduleOf({ ...kit.z, z: kit.z, default: kit.z }, {});
  if (request !== 'pipe-ml') return moduleOf({ default: tf }, tf);
  const missing = (_: object, name: string | symbol): undefined => {
    if (typeof name === 'symbol') return undefined;
    throw new UserError(
      `A plugin cannot import "${name}" from pipe-ml. ${suggestion(name, Object.keys(kit))}`,
    );
  };
  return moduleOf(kit, new Proxy({}, { get: missing }));
}

/** Only `eval` takes a source map. What it runs resolves `import()` from the module that called it. */
function evalAt(path: string): (code: string) => CallableFunction {
  const caller = new Module(path) as Module & { _compile(code: string, filename: string): void };
  caller._compile('module.exports = (code) => (0, eval)(code);', path);
  return caller.exports;
}

export function evaluate(plugin: Script): Record<string, unknown> {
  const { path, code, sourceMap } = plugin;
  // So that a stack trace names the plugin's own files and lines.
  process.setSourceMapsEnabled(true);
  const url = pathToFileURL(path).href;
  const map = `data:application/json;base64,${Buffer.from(sourceMap).toString('base64')}`;
  const script = evalAt(path)(`${code}\n//# sourceURL=${scriptUrl(plugin)}\n//# sourceMappingURL=${map}`);
  const module = { exports: {} };
  const own = createRequire(path);
  // callers.ts knows it by its name.
  function requireForPlugin(request: string): unknown {
    return PROVIDED.includes(request) ? provided(request) : own(request);
  }
  script(module, module.exports, requireForPlugin, dirname(path), path, url);
  return module.exports;
}
