// Bundles src/ into dist/. A run with nothing to do spends most of its time loading modules,
// so the small libraries are bundled too. The heavy ones are loaded from node_modules when needed.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const BUNDLED = [
  '@dagrejs/graphlib',
  'lru-cache',
  'ms',
  'xbytes',
  'commander',
  'fastest-levenshtein',
  'p-queue',
  'p-retry',
  'picomatch',
  'unbash',
  'yaml',
  'zod',
];

const { dependencies, optionalDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const installed = Object.keys({ ...dependencies, ...optionalDependencies });

rmSync('dist', { recursive: true, force: true });

// Plugins may use any of zod, and pipe itself little of it. With one copy for both, every start would load it all.
const WHOLE_ZOD = 'zod-whole.cjs';
const kitGetsWholeZod = {
  name: 'whole zod',
  setup: ({ onResolve }) =>
    onResolve({ filter: /^zod$/ }, ({ importer }) =>
      /plugins[/\\]kit\.ts$/.test(importer) ? { path: `./${WHOLE_ZOD}`, external: true } : undefined,
    ),
};
// Names are kept, for stack traces.
const COMPACT = { minifyWhitespace: true, lineLimit: 200 };
await build({
  stdin: { contents: `export { ${Object.keys(await import('zod')).join()} } from 'zod';`, resolveDir: '.' },
  outfile: `dist/${WHOLE_ZOD}`,
  bundle: true,
  format: 'cjs',
  // So that an ES module can import its names too.
  platform: 'node',
  ...COMPACT,
});

const FOR_NODE = {
  ...COMPACT,
  plugins: [kitGetsWholeZod],
  outdir: 'dist',
  bundle: true,
  format: 'esm',
  platform: 'node',
  // The same parser as ES modules. Its build for Node reads process.env for every token.
  alias: { yaml: './node_modules/yaml/browser/index.js' },
  target: 'node20',
  external: installed.filter((name) => !BUNDLED.includes(name)),
  // Bundled CommonJS libraries call require() for Node's own modules.
  banner: {
    js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
  },
  metafile: true,
  logLevel: 'warning',
};
// The command is one function, which src/bin/pipe.ts compiles and calls. Node is slow to link many chunks.
const command = await build({
  ...FOR_NODE,
  entryPoints: ['src/cli/main.ts'],
  format: 'cjs',
  define: { 'import.meta.url': 'ownUrl' },
  banner: { js: '(function (require, importOwn, ownUrl) { "use strict";' },
  footer: { js: '})' },
  write: false,
});
// A script that comes from V8's cache cannot import by itself.
const script = command.outputFiles[0].text.replaceAll(/\bimport\((?=\s*")/g, 'importOwn(');
writeFileSync('dist/command.js', script);
await build({
  entryPoints: { pipe: 'src/bin/pipe.ts' },
  outdir: 'dist',
  bundle: true,
  format: 'esm',
  platform: 'node',
  define: { SCRIPT_HASH: `"${createHash('sha256').update(script).digest('hex').slice(0, 12)}"` },
});

const others = await build({
  ...FOR_NODE,
  entryPoints: {
    worker: 'src/bin/worker.ts',
    'batch-thread': 'src/bin/batch-thread.ts',
    job: 'src/bin/slurm-job.ts',
    probe: 'src/bin/probe.ts',
    index: 'src/index.ts',
  },
  splitting: true,
});

// Under DEBUG=*, the proxy agents would print a proxy's password.
const withoutDebug = {
  name: 'without debug',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^debug$/ }, ({ path }) => ({ path, namespace: 'silent' }));
    onLoad({ filter: /./, namespace: 'silent' }, () => ({ contents: 'module.exports = () => () => {};' }));
  },
};
// Bundled, so that nobody installs them for nothing, and so that their own dependencies stay at versions for Node 20.
const network = await build({
  entryPoints: { aws: 'src/engine/remote/aws.ts', http: 'src/common/http/libraries.ts' },
  outdir: 'dist',
  outExtension: { '.js': '.cjs' },
  bundle: true,
  platform: 'node',
  mainFields: ['module', 'main'],
  // pipe takes no proxy's address from a script.
  external: ['pac-proxy-agent'],
  plugins: [withoutDebug],
  ...COMPACT,
  metafile: true,
});

// Bundled, since these two functions come in hundreds of small packages.
const statistics = await build({
  entryPoints: ['src/expressions/distributions.ts'],
  outfile: 'dist/distributions.cjs',
  bundle: true,
  platform: 'node',
  ...COMPACT,
  metafile: true,
});

// The report's script shares pure functions with src/, whose files may import Node's modules for their other functions.
const withoutNode = {
  name: 'without node',
  setup: ({ onResolve }) => onResolve({ filter: /^node:/ }, () => ({ external: true, sideEffects: false })),
};
// What a report holds: its style, and the script that draws it.
const page = await build({
  entryPoints: ['browser/main.tsx', 'browser/styles/index.css'],
  entryNames: 'report',
  plugins: [withoutNode],
  outdir: 'dist/browser',
  bundle: true,
  minify: true,
  target: 'es2022',
  metafile: true,
  logLevel: 'warning',
});

copyFileSync('src/runs/trackers/send_to_wandb.py', 'dist/send_to_wandb.py');

const bundledPackages = new Set(
  [command, others, network, statistics, page]
    .flatMap(({ metafile }) => Object.keys(metafile.inputs))
    .flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []),
);
const notices = [...bundledPackages].sort().map((folder) => {
  const licence = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  const text = licence
    ? readFileSync(`${folder}/${licence}`, 'utf8')
    : JSON.parse(readFileSync(`${folder}/package.json`, 'utf8')).license;
  return `${folder.split('node_modules/').at(-1)}\n\n${text}`;
});
writeFileSync('dist/THIRD-PARTY-LICENSES.txt', notices.join('\n\n----\n\n'));

// The types of the public API, for plugins and programs.
const declarations = [
  '--noEmit',
  'false',
  '--declaration',
  '--emitDeclarationOnly',
  '--noCheck',
  '--stripInternal',
  '--rootDir',
  'src',
  '--outDir',
  'dist/types',
];
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...declarations], { stdio: 'inherit' });
