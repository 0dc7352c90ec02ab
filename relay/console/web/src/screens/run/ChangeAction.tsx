import type { LucideIcon } from 'lucide-react';
import type { ReactNode } from 'react';
import { useLocation } from 'wouter';

import { type JobRequest, type Params } from '../../api/jobs';
import { useMe } from '../../api/queries';
import { commandOf } from '../../text/cli';
import { Action, type ActionSpec, showNothing } from '../../ui/Action';
import type { Values } from '../../ui/Fields';

interface Props {
  label: string;
  icon?: LucideIcon;
  title: string;
  about?: string;
  fields?: ActionSpec['fields'];
  selector: string;
  step(values: Values): Params;
}

/** Starts a change of one step, and goes to its preview. */
export function ChangeAction({ selector, step, about = '', ...shown }: Props): ReactNode {
  const [, navigate] = useLocation();
  const me = useMe();
  const requestOf = (values: Values): JobRequest => ({
    selector,
    operation: 'change',
    params: JSON.parse(JSON.stringify({ steps: [step(values)] })) as Params,
  });
  if (!me.may('CHANGE')) return null;
  return (
    <Action
      {...shown}
      about={`${about} Nothing changes until you approve the preview.`}
      confirm="Preview"
      keepsDraft
      command={(values) => commandOf(requestOf(values))}
      run={(values, sender) =>
        showNothing(sender.start(requestOf(values)).then((id) => navigate(`/jobs/${id}`)))
      }
    />
  );
}
