// What surrounds every screen: the navigation, the transfers, and the notice of a lost relay.

import {
  CircleUser,
  GitCompareArrows,
  History,
  KeyRound,
  LayoutGrid,
  type LucideIcon,
  Menu as MenuIcon,
  Play,
  ScrollText,
  Server,
  ShieldCheck,
  Sparkles,
  Users,
  WifiOff,
} from 'lucide-react';
import { type ReactNode, useEffect, useRef } from 'react';
import { Button, Menu, MenuItem, MenuTrigger, Popover } from 'react-aria-components';
import { Link, useLocation } from 'wouter';

import { useQuestions } from './api/assistant';
import { lostAt } from './api/fleet';
import { useMe, usePending } from './api/queries';
import { useStore } from './api/store';
import logo from './logo.svg';
import { Transfers } from './screens/node/Transfers';
import { useDebounced } from './ui/hooks';

interface NavItem {
  name: string;
  href: string;
  icon: LucideIcon;
  /** It has a place in a phone's bar. */
  isMain?: boolean;
}

const NAV_ITEMS: NavItem[] = [
  { name: 'Fleet', href: '/', icon: Server, isMain: true },
  { name: 'Run', href: '/run', icon: Play, isMain: true },
  { name: 'Approvals', href: '/approvals', icon: ShieldCheck, isMain: true },
  { name: 'History', href: '/jobs', icon: History, isMain: true },
  { name: 'Assistant', href: '/assistant', icon: Sparkles },
  { name: 'Wall', href: '/wall', icon: LayoutGrid },
  { name: 'Drift', href: '/drift', icon: GitCompareArrows },
  { name: 'Secrets', href: '/secrets', icon: KeyRound },
  { name: 'Audit', href: '/audit', icon: ScrollText },
  { name: 'Access', href: '/access', icon: Users },
];

function Navigation(): ReactNode {
  const [path, navigate] = useLocation();
  const me = useMe();
  const waiting = (usePending().data?.length ?? 0) + useQuestions().length;
  const section = `/${path.split('/')[1]}`;
  const current =
    ({ '/nodes': '/', '/replay': '/audit' } as Record<string, string>)[section] ?? section;
  const items = [...NAV_ITEMS, { name: me.name, href: '/account', icon: CircleUser }];
  return (
    <nav className="places" aria-label="Screens">
      {items.map(({ name, href, icon: Icon, isMain }) => (
        <Link
          key={href}
          href={href}
          className={isMain ? 'place' : 'place minor'}
          aria-current={href === current ? 'page' : undefined}
        >
          <Icon aria-hidden />
          <span>{name}</span>
          {href === '/approvals' && waiting > 0 && (
            <span className="count">
              {waiting}
              <span className="unseen"> waiting</span>
            </span>
          )}
        </Link>
      ))}
      <MenuTrigger>
        <Button className="place overflow">
          <MenuIcon aria-hidden />
          <span>More</span>
        </Button>
        <Popover className="popover" placement="top end">
          <Menu onAction={(href) => navigate(String(href))}>
            {items
              .filter((item) => !item.isMain)
              .map(({ name, href, icon: Icon }) => (
                <MenuItem key={href} id={href} textValue={name} className="menu-item">
                  <Icon aria-hidden />
                  {name}
                </MenuItem>
              ))}
          </Menu>
        </Popover>
      </MenuTrigger>
    </nav>
  );
}

export function Frame({ children }: { children: ReactNode }): ReactNode {
  const [path] = useLocation();
  const main = useRef<HTMLElement>(null);
  const lost = useDebounced(useStore(lostAt), 600);
  const screen = path.split('/', /^\/(nodes\/|jobs\/|assistant\/c_)/.test(path) ? 3 : 2).join('/');
  const before = useRef(screen);
  useEffect(() => {
    if (before.current === screen) return;
    before.current = screen;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [screen]);
  return (
    <div className="frame">
      <header className="side">
        <a className="skip" href="#main">
          Skip to the screen
        </a>
        <span className="brand">
          <img src={logo} alt="" width={26} height={26} />
          Drover
        </span>
        <Navigation />
      </header>
      <main id="main" ref={main} tabIndex={-1}>
        <div role="status" className="lost">
          {lost !== undefined && (
            <p>
              <WifiOff aria-hidden />
              Reconnecting to the relay. What you see is from {new Date(lost).toLocaleTimeString()}.
            </p>
          )}
        </div>
        <Transfers />
        {children}
      </main>
    </div>
  );
}
