// Which proxy an address is reached through. The variables mean what they do to curl and to Python's requests.
import { BlockList, isIP } from 'node:net';
import { UserError } from '../errors.ts';

type Environment = NodeJS.ProcessEnv;

function firstSet(names: readonly string[], env: Environment): string | undefined {
  return names.flatMap((name) => [name.toLowerCase(), name.toUpperCase()]).find((name) => env[name]);
}

const unbracketed = (host: string): string => host.replaceAll(/[[\]]/g, '');

function isInNetwork(host: string, network: string): boolean {
  const [first, bits] = network.split('/');
  const family = isIP(host) === 6 ? 'ipv6' : 'ipv4';
  if (isIP(host) !== isIP(first) || Number(bits) > (family === 'ipv6' ? 128 : 32)) return false;
  const list = new BlockList();
  list.addSubnet(first, Number(bits), family);
  return list.check(host, family);
}

/** An entry of NO_PROXY is a host with those below it, perhaps with a port, or a network, or `*`. */
function covers(entry: string, { hostname, port, protocol }: URL): boolean {
  const host = unbracketed(hostname);
  if (entry === '*') return true;
  if (/^[\da-f.:]+\/\d+$/.test(entry)) return isIP(host) > 0 && isInNetwork(host, entry);
  const [, name = entry, onlyPort] = (!isIP(entry) && /^(.*):(\d+)$/.exec(entry)) || [];
  if (onlyPort && onlyPort !== (port || (protocol === 'https:' ? '443' : '80'))) return false;
  const domain = unbracketed(name).replace(/^\*?\./, '');
  return host === domain || (!isIP(host) && host.endsWith(`.${domain}`));
}

/** Nothing for a direct connection. */
export function proxyFor(url: URL, env: Environment = process.env): URL | undefined {
  const name = firstSet([`${url.protocol.slice(0, -1)}_proxy`, 'all_proxy'], env);
  const exceptions = env[firstSet(['no_proxy'], env) ?? '']?.toLowerCase().match(/[^\s,]+/g) ?? [];
  if (!name || exceptions.some((entry) => covers(entry, url))) return undefined;
  const given = env[name] as string;
  const proxy = URL.parse(given.includes('://') ? given : `http://${given}`);
  // With a bare / or # in a password, its start would be taken for the host, and be named in errors.
  if (proxy && /^(https?|socks(4a?|5h?)?):$/.test(proxy.protocol) && !hasStrayAt(proxy)) return proxy;
  throw new UserError(
    `${name} must be like http://USER:PASSWORD@HOST:PORT, with any / # ? or @ in a password percent-encoded`,
  );
}

export function hasStrayAt({ pathname, search, hash }: URL): boolean {
  return (pathname + search + hash).includes('@');
}
