import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { RUNTIME_NAMES } from '../../src/compute/runtimes/index.ts';
import { ROOT } from '../support/project.ts';

const SOURCES = readdirSync(`${ROOT}/src`, { recursive: true }).filter((path) => path.endsWith('.ts'));

test.each(RUNTIME_NAMES)('only its own folder and the registry name the runtime %s', (name) => {
  const naming = new RegExp(`'${name}'|(--runtime|setup) ${name}\\b|/${name}/`);
  // ONNX is also a format that models are exported to.
  const isExport = (path) => name === 'onnx' && /\bexport\b/.test(path);
  // WebGPU is one of ONNX Runtime's providers, and shares its lowerings.
  const isBuiltOn = (path) => name === 'onnx' && path.startsWith('compute/runtimes/webgpu/');
  const namers = SOURCES.filter(
    (path) =>
      !path.startsWith(`compute/runtimes/${name}/`) &&
      !isExport(path) &&
      !isBuiltOn(path) &&
      naming.test(readFileSync(`${ROOT}/src/${path}`, 'utf8')),
  );
  expect(namers).toEqual(['compute/runtimes/index.ts']);
});
