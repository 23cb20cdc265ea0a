// A stand-in for the Hugging Face Hub on loopback, which ends with the test.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { walk } from '../../src/common/walk.ts';
import { startServer } from './http.ts';
import { createProject } from './project.ts';

const hash = (algorithm, ...parts) => createHash(algorithm).update(Buffer.concat(parts)).digest('hex');
const isLarge = (path) => /\.(safetensors|bin|onnx)$/.test(path);

function entryOf([path, bytes]) {
  const size = bytes.length;
  const entry = { type: 'file', path, size, oid: hash('sha1', Buffer.from(`blob ${size}\0`), bytes) };
  return isLarge(path) ? { ...entry, oid: '0'.repeat(40), lfs: { oid: hash('sha256', bytes), size } } : entry;
}

/** A folder's files by name, as `startHub` takes them. */
export function filesIn(folder) {
  return Object.fromEntries([...walk(folder)].map(({ name }) => [name, readFileSync(join(folder, name))]));
}

/**
 * Serves `models`, which has the files of each OWNER/NAME. For the rest of the test, this process uses this Hub and an
 * empty cache. Pass `env` to a spawned pipe for the same. As on the real Hub, large files come from another host.
 */
export async function startHub(models = {}) {
  const repos = new Map();
  const hub = {
    /** The paths of the files that were sent. */
    sent: [],
    /** Set it to have a model's description name another commit than its files do, as a mirror's may. */
    described: undefined,
    /** Replace it to spoil a transfer. */
    send: (response, bytes, _path) => response.end(bytes),
    /** Gives the commit. A `gated` model's files need that token. */
    publish(name, files, { revision = 'main', gated } = {}) {
      const bytes = Object.entries(files).map(([path, content]) => [path, Buffer.from(content)]);
      const commit = hash('sha1', Buffer.from(JSON.stringify(bytes.map(entryOf))));
      const version = { commit, files: new Map(bytes), gated };
      repos.set(name, { ...repos.get(name), [revision]: version, [commit]: version });
      return commit;
    },
  };

  function sendFile(request, response, path, bytes) {
    const from = Number(/^bytes=(\d+)-/.exec(request.headers.range)?.[1] ?? 0);
    if (from > 0 && from >= bytes.length) return response.writeHead(416).end();
    if (from > 0) response.setHeader('content-range', `bytes ${from}-${bytes.length - 1}/${bytes.length}`);
    response.statusCode = from > 0 ? 206 : 200;
    response.setHeader('content-length', bytes.length - from);
    if (request.method === 'HEAD') return response.end();
    hub.sent.push(path);
    hub.send(response, bytes.subarray(from), path);
  }

  const FILE = /^\/(.+)\/resolve\/([^/]+)\/(.+)$/;
  const files = await startServer((request, response) => {
    const [, name, revision, path] = FILE.exec(request.url);
    sendFile(request, response, path, repos.get(name)[revision].files.get(path));
  });

  const api = await startServer((request, response) => {
    const { pathname } = new URL(request.url, 'http://hub');
    const { authorization } = request.headers;
    const refuse = (status, code) => response.writeHead(status, { 'x-error-code': code }).end('{}');
    const asked = /^\/api\/models\/(.+)\/(?:revision|tree)\/([^/]+)$/.exec(pathname) ?? FILE.exec(pathname);
    const [, name, revision, path] = asked ?? [];
    if (!repos.has(name)) return refuse(authorization ? 404 : 401, 'RepoNotFound');
    const version = repos.get(name)[decodeURIComponent(revision)];
    if (!version) return refuse(404, 'RevisionNotFound');
    if (!path) {
      const siblings = [...version.files.keys()].map((rfilename) => ({ rfilename }));
      const isTree = pathname.includes('/tree/');
      return response.end(
        JSON.stringify(
          isTree
            ? [...version.files].map(entryOf)
            : { id: name, sha: hub.described ?? version.commit, siblings },
        ),
      );
    }
    if (version.gated && authorization !== `Bearer ${version.gated}`)
      return refuse(authorization ? 403 : 401, 'GatedRepo');
    response.setHeader('x-repo-commit', version.commit);
    if (!version.files.has(path)) return refuse(404, 'EntryNotFound');
    const { oid, lfs, size } = entryOf([path, version.files.get(path)]);
    response.setHeader('x-linked-size', size);
    response.setHeader('x-linked-etag', `"${lfs?.oid ?? oid}"`);
    if (isLarge(path)) return response.writeHead(302, { location: files.url + pathname }).end();
    sendFile(request, response, path, version.files.get(path));
  });

  for (const [name, content] of Object.entries(models)) hub.publish(name, content);
  const home = createProject();
  const env = {
    HF_ENDPOINT: api.url,
    HF_HOME: home.folder,
    HF_HUB_CACHE: home.path('hub'),
    HF_HUB_OFFLINE: '',
    HF_TOKEN: '',
    HF_TOKEN_PATH: home.path('token'),
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  return Object.assign(hub, { api, files, home, env });
}
