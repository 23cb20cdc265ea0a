import type { Verdict } from '../../src/engine/claims.ts';
import { claimValues, leftOutText } from '../../src/runs/format.ts';
import { valuesText } from './header.tsx';

function Claim({ verdict }: { verdict: Verdict }) {
  const { says, holds, values, problem } = verdict;
  const [kind, mark, word] =
    holds === null ? ['open', '?', 'not checked'] : holds ? ['true', '✓', 'holds'] : ['false', '✗', 'false'];
  const details = problem ? [problem] : [...valuesText(claimValues(values)), ...leftOutText(verdict)];
  return (
    <li class={kind}>
      <span class="mark" role="img" aria-label={word} title={word}>
        {mark}
      </span>
      <div>
        {says}
        <div class="muted">{[...(holds ? [] : [word]), ...details].join(' · ')}</div>
      </div>
    </li>
  );
}

export function Claims({ claims }: { claims: Verdict[] }) {
  return (
    <ul class="card claims">
      {claims.map((verdict) => (
        <Claim verdict={verdict} />
      ))}
    </ul>
  );
}
