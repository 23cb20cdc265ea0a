import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { describe, expect, onTestFinished, test } from 'vitest';
import { archiveMeter } from '../../src/downloads/limits.ts';
import { collectGarbage } from '../../src/engine/store/gc.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { verifyStore } from '../../src/engine/store/verify.ts';
import { clusters, zip } from '../support/data.ts';
import { attempt, command, flipByte, run, training, until } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** Serves `files` on loopback. `misbehave(request, response, count)` gives true for a request that it has answered. */
async function serve(files, misbehave = () => false) {
  const requests = [];
  const server = createServer((request, response) => {
    if (misbehave(request, response, requests.push(request))) return;
    const bytes = Buffer.from(files[request.url.slice(1).split('?')[0]]);
    const from = Number(/\d+/.exec(request.headers.range ?? '0'));
    const range = { 'content-range': `bytes ${from}-${bytes.length - 1}/${bytes.length}` };
    response.writeHead(from > 0 ? 206 : 200, {
      'content-length': bytes.length - from,
      ...(from > 0 && range),
    });
    response.end(bytes.subarray(from));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const link = (name, path) => ({
    url: `http://127.0.0.1:${server.address().port}/${name}`,
    sha256: sha256(files[name]),
    path,
  });
  return { requests, link };
}

/** Each entry is a name with its text, or with a header's fields. */
function tar(entries) {
  const blocks = Object.entries(entries).flatMap(([path, entry]) => {
    const content = Buffer.from(entry.type ? '' : entry);
    const header = new Header({
      path,
      mode: 0o644,
      size: content.length,
      ...(entry.type ? entry : { type: 'File' }),
    });
    header.encode();
    return [header.block, content, Buffer.alloc(-content.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

const reading = (link, line = 'cat "$PIPE_DOWNLOAD_1"') =>
  createProject({ 'pipeline.yaml': { nodes: { a: command(`${line} > out`, [link], 'out') } } });
function scratchSizes(project) {
  const scratch = project.path('artifacts/store/scratch');
  return readdirSync(scratch, { recursive: true }).map((name) => statSync(`${scratch}/${name}`).size);
}

const TEXT = { 'a.txt': 'abcdefghij'.repeat(100) };

describe('a download', () => {
  test('is fetched once, gives the key of the same local file, and is not fetched by status', async () => {
    const { requests, link } = await serve(clusters());
    const project = createProject({ ...clusters(), 'pipeline.yaml': training() });
    const local = await run(project);
    project.write({
      'pipeline.yaml': training({
        data: { splits: { train: { inputs: link('x.npy'), targets: link('y.npy') } } },
      }),
    });
    const status = await run(project, { mode: 'status' });
    expect(status.step('data')).toMatchObject({
      status: 'stale',
      reason: expect.stringContaining('has yet to be downloaded'),
    });
    expect(requests).toHaveLength(0);
    for (const _ of [1, 2]) expect(await run(project)).toMatchObject({ ran: [], results: local.results });
    expect(requests).toHaveLength(2);
  });

  test("gives a model's weights, with their definition beside them in an archive", async () => {
    const source = createProject({
      ...clusters(),
      'pipeline.yaml': training({ last: { type: 'checkpoint', model: 'train', to: 'out' } }),
    });
    const { results } = await run(source);
    const files = ['last.json', 'last.safetensors'].map((name) => [
      name,
      readFileSync(source.path(`out/${name}`)),
    ]);
    const { link } = await serve({ 'model.zip': zip(Object.fromEntries(files)) });
    const { data, valid } = training().nodes;
    const nodes = {
      data,
      valid,
      train: { type: 'buildModel', weights: link('model.zip', 'last.safetensors') },
    };
    const report = await run(createProject({ ...clusters(), 'pipeline.yaml': { nodes } }));
    expect(report.step('valid').metrics).toEqual(results['valid@3'].metrics);
  });

  test('is shared by runs that start together, and reports its progress', async () => {
    const { requests, link } = await serve(TEXT);
    const project = reading(link('a.txt'));
    const events = (await Promise.all([run(project), run(project)])).flatMap((report) => report.events);
    expect(requests).toHaveLength(1);
    expect(events.findLast(({ kind }) => kind === 'download')).toMatchObject({
      done: 1000,
      total: 1000,
      isOver: true,
    });
  });

  test.each([true, false])(
    'outlasts an error, a redirect and a broken connection (ranges served: %s)',
    async (servesRanges) => {
      const { requests, link } = await serve(TEXT, (_, response, count) => {
        if (count === 1) return response.writeHead(503).end();
        if (count === 2) return response.writeHead(302, { location: '/a.txt?moved' }).end();
        if (count > 3) return !servesRanges && response.end(TEXT['a.txt']);
        response.writeHead(200, { 'content-length': 1000 }).write(TEXT['a.txt'].slice(0, 400));
        return true;
      });
      const project = reading(link('a.txt'));
      const running = run(project);
      await until(() => requests.length === 3 && scratchSizes(project).includes(400));
      requests[2].socket.destroy();
      await running;
      expect(project.read('out')).toBe(TEXT['a.txt']);
      expect(requests.map(({ headers }) => headers.range)).toEqual([
        undefined,
        undefined,
        undefined,
        'bytes=400-',
      ]);
    },
  );

  test('keeps its bytes when the server calls a .gz an encoding', async () => {
    const packed = gzipSync('text');
    const { link } = await serve({ 'a.gz': packed }, (_, response) =>
      response.writeHead(200, { 'content-encoding': 'gzip' }).end(packed),
    );
    const project = reading(link('a.gz'), 'gzip -dc < "$PIPE_DOWNLOAD_1"');
    await run(project);
    expect(project.read('out')).toBe('text');
  });

  test('with another checksum is not used, and the error gives the real one', async () => {
    const { link } = await serve(TEXT);
    const project = reading({ ...link('a.txt'), sha256: 'f'.repeat(64) });
    const { status, errors } = await attempt(project);
    expect(status).toBe(1);
    expect(errors).toMatch(new RegExp(`pipeline.yaml:7:17: .* has the checksum ${sha256(TEXT['a.txt'])}`));
    expect(existsSync(project.path('artifacts/store/downloads'))).toBe(false);
  });

  test.each([
    [404, {}, 'answered 404', 1],
    [302, { location: '/a.txt' }, 'redirects more than 10 times', 11],
  ])(
    'that is refused with %i is not tried again, and can be put in place by hand',
    async (code, headers, message, count) => {
      const { requests, link } = await serve(TEXT, (_, response) => response.writeHead(code, headers).end());
      const given = link('a.txt');
      const project = reading({ ...given, url: `${given.url}?token=secret` });
      const [head] = (await attempt(project)).errors.split('\n');
      expect(head).toContain(message);
      expect(head).not.toContain('secret');
      expect(requests).toHaveLength(count);
      project.write({
        [/put the file at (.*)\.$/.exec(head)[1].slice(project.folder.length)]: TEXT['a.txt'],
      });
      expect((await run(project)).ran).toEqual(['a']);
    },
  );

  test('that the disk has no room for is refused at once', async () => {
    const { link, requests } = await serve(
      TEXT,
      (_, response) => response.writeHead(200, { 'content-length': 9e15 }).write('a') || true,
    );
    expect((await attempt(reading(link('a.txt')))).errors).toMatch(
      /needs 9000.0 TB, and the store's disk has .* free/,
    );
    expect(requests).toHaveLength(1);
  });

  test('goes on for as long as each try gets further, and gives up after four that do not', async () => {
    const { link, requests } = await serve(TEXT, ({ headers }, response, count) => {
      if (count > 5) return response.writeHead(503).end();
      const from = Number(/\d+/.exec(headers.range ?? '0'));
      response.writeHead(206, { 'content-range': `bytes ${from}-999/1000`, 'content-length': 1000 - from });
      response.write('a');
      until(() => sizes().includes(count)).then(() => response.destroy());
      return true;
    });
    const project = reading(link('a.txt'));
    const sizes = () => scratchSizes(project);
    expect((await attempt(project)).errors).toContain('answered 503');
    expect(requests).toHaveLength(9);
  });

  test('starts over if the server refuses the range', async () => {
    const { link, requests } = await serve(TEXT, (_, response, count) => {
      if (count > 1) return count === 2 && response.writeHead(416).end();
      response.writeHead(200, { 'content-length': 1000 }).write('abc');
      return until(() => scratchSizes(project).includes(3)).then(() => response.destroy());
    });
    const project = reading(link('a.txt'));
    await run(project);
    expect(requests.map(({ headers }) => headers.range)).toEqual([undefined, 'bytes=3-', undefined]);
  });

  test('stops when the run is interrupted', async () => {
    let stopRun = () => undefined;
    const { link } = await serve(TEXT, () => stopRun() ?? true);
    const on = (_, stop) => {
      stopRun = stop;
    };
    expect((await attempt(reading(link('a.txt')), { on })).status).toBe(130);
  });

  test('that is damaged is fetched again; verify finds it, and gc collects it', async () => {
    const { requests, link } = await serve(TEXT);
    const project = reading(link('a.txt'));
    const store = openStore(project.path('artifacts'));
    const digest = sha256(TEXT['a.txt']);
    const stored = project.path(`artifacts/store/downloads/${digest}/file/a.txt`);
    await run(project);
    flipByte(stored);
    expect(await run(project)).toMatchObject({ ran: [], notices: [expect.stringContaining('is damaged')] });
    expect(requests).toHaveLength(2);
    expect(await collectGarbage(store, { needed: new Set([digest]) })).toMatchObject({
      downloads: 0,
      remainingBytes: 1000,
    });
    expect(await collectGarbage(store, { maxSize: 0, dryRun: true })).toMatchObject({
      downloads: 1,
      remainingBytes: 0,
    });
    flipByte(stored);
    expect((await verifyStore(store)).damagedDownloads).toEqual([digest]);
  });
});

describe('an archive', () => {
  const CONTENT = { 'set/a.txt': 'A', 'set/deep/b.txt': 'B'.repeat(200_000), 'set/empty.txt': '' };
  const fetching = async (bytes, path, line) => {
    const { link, requests } = await serve({ archive: bytes });
    const project = reading(link('archive', path), line);
    return { project, requests, report: await attempt(project) };
  };

  test.each([
    ['zip', zip({ 'set/': '', ...CONTENT })],
    ['tar', tar({ './': { type: 'Directory' }, ...CONTENT })],
    ['tar.gz', gzipSync(tar(CONTENT))],
  ])('in %s gives a file, a folder or all of it', async (_, bytes) => {
    expect((await fetching(bytes, 'set/deep/b.txt')).project.read('out')).toBe(CONTENT['set/deep/b.txt']);
    expect((await fetching(bytes, 'set', 'ls "$PIPE_DOWNLOAD_1"')).project.read('out')).toBe(
      'a.txt\ndeep\nempty.txt\n',
    );
    expect((await fetching(bytes, '.', 'ls "$PIPE_DOWNLOAD_1"')).project.read('out')).toBe('set\n');
  });

  test('is unpacked again, with no new download, if its files are touched', async () => {
    const { project, requests } = await fetching(zip(CONTENT), 'set/a.txt');
    const name = `artifacts/store/downloads/${sha256(zip(CONTENT))}/unpacked/set/a.txt`;
    chmodSync(project.path(name), 0o644);
    project.write({ [name]: 'Z' });
    expect((await run(project)).ran).toEqual([]);
    expect([project.read(name), requests.length]).toEqual(['A', 1]);
  });

  test('keeps links to its own files, and makes no link that leads out', async () => {
    const links = {
      same: { type: 'SymbolicLink', linkpath: 'set/a.txt' },
      up: { type: 'SymbolicLink', linkpath: '..' },
      'up/x': 'X',
      pipe: { type: 'FIFO' },
    };
    const { project, report } = await fetching(
      tar({ ...CONTENT, ...links }),
      '.',
      '(cd "$PIPE_DOWNLOAD_1"; find . -type l; cat same up/x)',
    );
    expect(project.read('out')).toBe('AX');
    expect(report.notices.join()).toMatch(/Left out of .*: pipe, up\./);
  });

  /** A zip whose directory says that each entry was deflated from 600 MB. */
  function swollenZip() {
    const bytes = zip({ a: 'A', b: 'B' });
    for (const at of [bytes.indexOf('PK\x01\x02'), bytes.lastIndexOf('PK\x01\x02')]) {
      bytes.writeUInt16LE(8, at + 10);
      bytes.writeUInt32LE(6e8, at + 24);
    }
    return bytes;
  }

  test('may have five million entries, and grow 200 times', () => {
    const meter = archiveMeter(1e10);
    for (let entry = 0; entry < 5e6; entry++) meter.add(4e5);
    expect(() => meter.add(0)).toThrow('more than 5,000,000 entries');
    expect(() => archiveMeter(1e10).add(2e12 + 1)).toThrow('unpacks to more than 2.0 TB');
  });

  test('that is small is unpacked however well it is compressed', async () => {
    const { project } = await fetching(
      gzipSync(tar({ zeros: '\0'.repeat(3e7) })),
      'zeros',
      'wc -c < "$PIPE_DOWNLOAD_1"',
    );
    expect(Number(project.read('out'))).toBe(3e7);
  });

  test.each([
    ['unpacks to more than 1.0 GB. The limit is 200 times', swollenZip(), '.'],
    ['unpacks to more than 1.0 GB', gzipSync(tar({ ...CONTENT, huge: { type: 'File', size: 2e9 } })), '.'],
    ['The archive has no set/b.txt. Did you mean "a.txt"?', zip(CONTENT), 'set/b.txt'],
    ['is not a zip, tar or tar.gz archive', TEXT['a.txt'], '.'],
    ['is not a zip, tar or tar.gz archive', gzipSync('short'), '.'],
    ['cannot be unpacked', zip(CONTENT).subarray(0, 5000), '.'],
    ['cannot be unpacked', tar(CONTENT).subarray(0, 5000), '.'],
    ['cannot be unpacked', gzipSync(tar(CONTENT)).subarray(0, 150), '.'],
    ['cannot be unpacked', zip({ '../escaped': 'X' }), '.'],
    ['leads out of its folder', tar({ '../escaped': 'X' }), '.'],
    ['leads out of its folder', tar({ 'set/../../escaped': 'X' }), '.'],
  ])('fails its step with: %s', async (message, bytes, path) => {
    const { project, report } = await fetching(bytes, path);
    expect(report.errors).toMatch(/pipeline.yaml:8:15: /);
    expect(report.errors).toContain(message);
    expect(readdirSync(project.folder, { recursive: true }).join()).not.toContain('escaped');
  });
});
